// Counts the completed futures in a list until there are no others.
// Weak point: each pass runs a stream, so it is far from a short test of a flag.
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

public class FuturesDone {
    public static void main(String[] arguments) {
        List<CompletableFuture<String>> replies = new ArrayList<>();
        for (int i = 1; i <= 6; i++) {
            replies.add(new CompletableFuture<String>().completeOnTimeout("ok", 5L * i, TimeUnit.SECONDS));
        }
        System.out.println("ready");
        long polls = 0;
        while (replies.stream().filter(CompletableFuture::isDone).count() < replies.size()) {
            polls++;
        }
        System.out.println(polls);
    }
}
