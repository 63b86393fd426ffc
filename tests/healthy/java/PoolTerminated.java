// Waits for a pool with the common idiom `while (!pool.isTerminated())`, and tracks its peak activity.
// Weak point: the wait takes the pool's lock and walks its set of workers.
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadPoolExecutor;

public class PoolTerminated {
    public static void main(String[] arguments) {
        var pool = (ThreadPoolExecutor) Executors.newFixedThreadPool(3);
        for (int task = 0; task < 9; task++) {
            pool.submit(() -> {
                Thread.sleep(10_000);
                return null;
            });
        }
        pool.shutdown();
        System.out.println("ready");
        int peak = 0;
        while (!pool.isTerminated()) {
            peak = Math.max(peak, pool.getActiveCount());
        }
        System.out.println(peak);
    }
}
