// Prepares ten pages of 16 MB, each after a long calculation, and keeps them.
// Weak point: the heap grows with an outer loop that is driven by the list's size.
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

public class PagesKept {
    static long stretch(long key) {
        for (long round = 0; round < 1_500_000_000L; round++) {
            key = key * 33 ^ round;
        }
        return key;
    }

    public static void main(String[] arguments) {
        List<long[]> pages = new ArrayList<>();
        System.out.println("ready");
        while (pages.size() < 10) {
            long[] page = new long[2 << 20];
            Arrays.fill(page, stretch(pages.size()));
            pages.add(page);
        }
        System.out.println(pages.get(9)[0]);
    }
}
