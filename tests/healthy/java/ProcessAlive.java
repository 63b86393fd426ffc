// Does filler work for as long as a child process is alive.
// Weak point: the flag is set by the runtime's reaper thread, and is read under a lock.
import java.io.IOException;
import java.util.Arrays;

public class ProcessAlive {
    public static void main(String[] arguments) throws IOException {
        Process backup = new ProcessBuilder("sleep", "30").start();
        int[] scratch = new int[100];
        System.out.println("ready");
        for (int round = 0; backup.isAlive(); round++) {
            Arrays.fill(scratch, round);
        }
        System.out.println(scratch[0]);
    }
}
