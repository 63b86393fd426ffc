// Warms up a method until the virtual machine has been up for 30 seconds.
// Weak point: the clock is read inside the virtual machine's library, whose comparisons are ignored.
import java.lang.management.ManagementFactory;

public class UptimeDeadline {
    public static void main(String[] arguments) {
        var machine = ManagementFactory.getRuntimeMXBean();
        System.out.println("ready");
        long sum = 0;
        while (machine.getUptime() < 30_000) {
            sum += Integer.parseInt("12345");
        }
        System.out.println(sum);
    }
}
