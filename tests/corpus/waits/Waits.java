// Deadlocks and healthy waits in Java. The argument names the method to run, in snake case.
import com.sun.net.httpserver.HttpServer;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.locks.*;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import org.apache.catalina.startup.Tomcat;
import org.apache.log4j.*;
import org.apache.log4j.spi.LoggingEvent;

public class Waits {
    static final long MOMENT = 100, LONG = 100_000;

    interface Work {
        void run() throws Exception;
    }

    static Thread start(Work work) {
        var thread = new Thread(() -> {
            try {
                work.run();
            } catch (Exception error) {
                throw new IllegalStateException(error);
            }
        });
        thread.start();
        return thread;
    }

    static void startServer() throws Exception {
        var server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
        server.setExecutor(Executors.newFixedThreadPool(2));
        server.start();
    }

    static void both(Lock first, Lock second) throws Exception {
        first.lock();
        Thread.sleep(3 * MOMENT);
        second.lock();
        second.unlock();
        first.unlock();
    }

    // Deadlocks.

    static void lockInToString() throws Exception {
        startServer();
        BasicConfigurator.configure();
        var log = Logger.getLogger("strategy");
        var state = new ReentrantLock();
        var strategy = new Object() {
            @Override public String toString() {
                state.lock();
                try { return "idle"; } finally { state.unlock(); }
            }
        };
        state.lock();
        start(() -> log.debug(strategy));
        Thread.sleep(3 * MOMENT);
        log.info("selected");
        state.unlock();
    }

    static void exitInHook() {
        Runtime.getRuntime().addShutdownHook(new Thread(() -> System.exit(1)));
        System.exit(0);
    }

    static void dispatcherLogs() {
        var buffer = new AsyncAppender();
        buffer.addAppender(new ConsoleAppender(new SimpleLayout()) {
            @Override public void append(LoggingEvent event) {
                LockSupport.parkNanos(MOMENT * 1_000_000);
                Logger.getLogger("client").error("cannot deliver");
            }
        });
        Logger.getRootLogger().addAppender(buffer);
        for (int line = 0; line < 1000; line++) Logger.getLogger("app").info(line);
    }

    static void exitUnderLock() {
        var context = new Object();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> { synchronized (context) { System.err.println("closed"); } }));
        synchronized (context) { System.exit(0); }
    }

    static void vectorsCompared() throws Exception {
        startServer();
        var left = new Vector<>(Collections.nCopies(1000, 1));
        var right = new Vector<>(left);
        start(() -> { for (int i = 0; i < 1_000_000; i++) left.equals(right); });
        for (int i = 0; i < 1_000_000; i++) right.equals(left);
    }

    static void readLockUpgraded() throws Exception {
        startServer();
        var cache = new ReentrantReadWriteLock();
        both(cache.readLock(), cache.writeLock());
    }

    static void locksSwapped() throws Exception {
        Lock orders = new ReentrantLock(), stock = new ReentrantLock(true);
        var pool = Executors.newFixedThreadPool(4);
        pool.submit(() -> { both(orders, stock); return 0; });
        pool.submit(() -> { both(stock, orders); return 0; }).get();
    }

    static void taskAwaitsTask() throws Exception {
        var pool = Executors.newSingleThreadExecutor();
        pool.submit(() -> pool.submit(() -> 1).get()).get();
    }

    static void waitBeforeRead() throws Exception {
        var child = new ProcessBuilder("seq", "100000").start();
        child.waitFor();
        child.getInputStream().readAllBytes();
    }

    static class Table {
        static final int SUM = IntStream.range(0, 100_000).parallel().map(row -> row % 7).sum();
    }

    static void streamInInitialiser() {
        System.out.println(Table.SUM);
    }

    static void nestedMonitor() throws Exception {
        var outer = new Object();
        var items = new ArrayDeque<Integer>();
        start(() -> {
            Thread.sleep(MOMENT);
            synchronized (outer) { synchronized (items) { items.add(1); items.notifyAll(); } }
        });
        synchronized (outer) { synchronized (items) { while (items.isEmpty()) items.wait(); } }
    }

    static void unlockDropped() throws Exception {
        startServer();
        var lock = new ReentrantLock();
        for (var text : List.of("x", "1")) start(() -> { lock.lock(); Integer.parseInt(text); lock.unlock(); }).join();
    }

    // Healthy waits.

    static void tomcat() throws Exception {
        var tomcat = new Tomcat();
        tomcat.setPort(0);
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        tomcat.start();
        tomcat.getServer().await();
    }

    static void serverJoinsItself() throws Exception {
        startServer();
        Thread.currentThread().join();
    }

    static void latchUntilHook() throws Exception {
        var stop = new CountDownLatch(1);
        Runtime.getRuntime().addShutdownHook(new Thread(stop::countDown));
        Executors.newFixedThreadPool(2).submit(() -> 1).get();
        stop.await();
    }

    static void scheduledLater() throws Exception {
        Executors.newScheduledThreadPool(3).schedule(() -> 1, LONG, TimeUnit.MILLISECONDS).get();
    }

    static void monitorOverChild() throws Exception {
        Work build = () -> { synchronized (Waits.class) { new ProcessBuilder("sleep", "100").start().onExit().get(); } };
        start(build);
        start(build).join();
    }

    static void timedCycle() throws Exception {
        Lock orders = new ReentrantLock(), stock = new ReentrantLock();
        orders.lock();
        start(() -> both(stock, orders));
        Thread.sleep(2 * MOMENT);
        stock.tryLock(LONG, TimeUnit.MILLISECONDS);
        orders.unlock();
    }

    static class Model {
        static final boolean IS_LOADED = new Scanner(System.in).hasNextLine();
    }

    static void slowInitialiser() throws Exception {
        start(() -> System.out.println(Model.IS_LOADED));
        start(() -> System.out.println(Model.IS_LOADED)).join();
    }

    static void futureWithLimit() {
        new CompletableFuture<Integer>().completeOnTimeout(0, LONG, TimeUnit.MILLISECONDS).join();
    }

    static void watchedFolder() throws Exception {
        var folder = java.nio.file.Path.of(".");
        var watcher = folder.getFileSystem().newWatchService();
        folder.register(watcher, java.nio.file.StandardWatchEventKinds.ENTRY_DELETE);
        watcher.take();
    }

    static void poolAfterMain() throws Exception {
        var pool = Executors.newFixedThreadPool(3);
        new Timer().schedule(new TimerTask() { @Override public void run() { pool.submit(() -> 1); } }, 0, 20_000);
    }

    public static void main(String[] arguments) throws Exception {
        var name = Pattern.compile("_(.)").matcher(arguments[0]).replaceAll(match -> match.group(1).toUpperCase());
        System.out.println("ready");
        Waits.class.getDeclaredMethod(name).invoke(null);
    }
}
