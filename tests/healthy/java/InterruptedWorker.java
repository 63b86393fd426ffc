// Builds strings until another thread interrupts it.
// Weak point: the flag is in the thread's own object, and each pass allocates.
public class InterruptedWorker {
    public static void main(String[] arguments) throws InterruptedException {
        Thread worker = new Thread(() -> {
            long characters = 0;
            while (!Thread.currentThread().isInterrupted()) {
                characters += new StringBuilder("order-").append(42).reverse().toString().length();
            }
            System.out.println(characters);
        });
        worker.start();
        System.out.println("ready");
        Thread.sleep(30_000);
        worker.interrupt();
    }
}
