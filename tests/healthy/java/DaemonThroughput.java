// A daemon thread counts map look-ups, and the main thread reports the rate and returns.
// Weak point: the worker has no exit. It ends with the virtual machine.
import java.util.Map;
import java.util.concurrent.atomic.LongAdder;

public class DaemonThroughput {
    public static void main(String[] arguments) throws InterruptedException {
        var prices = Map.of("tea", 3, "milk", 1, "bread", 2);
        var total = new LongAdder();
        Thread worker = new Thread(() -> {
            while (true) {
                total.add(prices.get("milk"));
            }
        });
        worker.setDaemon(true);
        worker.start();
        System.out.println("ready");
        Thread.sleep(30_000);
        System.out.println(total.sum() / 30 + " a second");
    }
}
