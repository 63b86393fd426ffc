import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.util.Map;
import org.tukaani.xz.LZMA2Options;
import org.tukaani.xz.XZInputStream;
import org.tukaani.xz.XZOutputStream;

final class Driver {
    static byte[] compress(int size, int preset) throws Exception {
        var options = new LZMA2Options(preset);
        options.setDictSize(1 << 16);
        var packed = new ByteArrayOutputStream();
        try (var stream = new XZOutputStream(packed, options)) {
            stream.write(Harness.words(150 * size));
        }
        return packed.toByteArray();
    }

    static Object best(int size) throws Exception {
        return compress(size, 6);
    }

    static Object roundTrip(int size) throws Exception {
        return new XZInputStream(new ByteArrayInputStream(compress(size, 1))).readAllBytes();
    }

    public static void main(String[] arguments) throws Exception {
        Harness.run(arguments, Map.of("best", Driver::best, "roundTrip", Driver::roundTrip));
    }
}
