// Waits for a weak reference to be cleared, after a scheduled task drops the object and collects.
// Weak point: what ends the wait is a write by the collector's thread.
import java.lang.ref.WeakReference;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

public class WeakCleared {
    static volatile Object cached = new Object();

    public static void main(String[] arguments) {
        var reference = new WeakReference<>(cached);
        CompletableFuture.delayedExecutor(30, TimeUnit.SECONDS).execute(() -> {
            cached = null;
            System.gc();
        });
        System.out.println("ready");
        long looks = 0;
        while (!reference.refersTo(null)) {
            looks++;
        }
        System.out.println(looks);
    }
}
