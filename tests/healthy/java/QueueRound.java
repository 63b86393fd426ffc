// Polls four blocking queues in turn without blocking. A message arrives every second.
// Weak point: each poll takes and releases a lock, and an idle count rises.
import java.util.List;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;

public class QueueRound {
    public static void main(String[] arguments) {
        List<ArrayBlockingQueue<String>> queues =
                Stream.generate(() -> new ArrayBlockingQueue<String>(64)).limit(4).toList();
        var timer = Executors.newSingleThreadScheduledExecutor();
        timer.scheduleAtFixedRate(() -> queues.get(2).offer("tick"), 1, 1, TimeUnit.SECONDS);
        System.out.println("ready");
        long idle = 0;
        for (int received = 0; received < 30; ) {
            for (var queue : queues) {
                if (queue.poll() == null) {
                    idle++;
                } else {
                    received++;
                }
            }
        }
        timer.shutdown();
        System.out.println(idle);
    }
}
