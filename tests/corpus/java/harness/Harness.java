import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;

/** Runs a driver's job: {@code Driver JOB SIZE ROUNDS}. */
final class Harness {
    interface Job {
        Object run(int size) throws Exception;
    }

    static volatile Object result;

    static String sample(String extension, int copies) throws IOException {
        return Files.readString(Path.of("sample." + extension), StandardCharsets.UTF_8).repeat(copies);
    }

    static byte[] words(int length) throws IOException {
        byte[] words = new byte[length];
        for (int done = 0; done < length; ) {
            try (var file = Files.newInputStream(Path.of("sample.txt"))) {
                done += file.readNBytes(words, done, length - done);
            }
        }
        return words;
    }

    static void run(String[] arguments, Map<String, Job> jobs) throws Exception {
        System.out.println("ready");
        for (long round = Long.parseLong(arguments[2]); round > 0; round--) {
            result = jobs.get(arguments[0]).run(Integer.parseInt(arguments[1]));
        }
    }
}
