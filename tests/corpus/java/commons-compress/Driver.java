import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.util.Map;
import org.apache.commons.compress.compressors.bzip2.BZip2CompressorInputStream;
import org.apache.commons.compress.compressors.bzip2.BZip2CompressorOutputStream;

final class Driver {
    static byte[] compress(int size) throws Exception {
        var packed = new ByteArrayOutputStream();
        try (var stream = new BZip2CompressorOutputStream(packed, 1)) {
            stream.write(Harness.words(300 * size));
        }
        return packed.toByteArray();
    }

    static Object roundTrip(int size) throws Exception {
        return new BZip2CompressorInputStream(new ByteArrayInputStream(compress(size))).readNBytes(300 * size);
    }

    public static void main(String[] arguments) throws Exception {
        Harness.run(arguments, Map.of("compress", Driver::compress, "roundTrip", Driver::roundTrip));
    }
}
