// Asks a service for its state through a synchronized method, until a timer has started it.
// Weak point: the wait takes a monitor, compares references, and counts its questions in the same object.
import java.util.Timer;
import java.util.TimerTask;

public class SynchronizedState extends TimerTask {
    enum State { STARTING, RUNNING }

    private State state = State.STARTING;
    private long questions;

    synchronized State state() {
        questions++;
        return state;
    }

    @Override
    public synchronized void run() {
        state = State.RUNNING;
    }

    public static void main(String[] arguments) {
        var service = new SynchronizedState();
        new Timer(true).schedule(service, 30_000);
        System.out.println("ready");
        while (service.state() != State.RUNNING) {
            continue;
        }
        System.out.println(service.questions);
    }
}
