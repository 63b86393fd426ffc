// Tries serial numbers until one's tag equals a known tag, by MessageDigest.isEqual.
// Weak point: that comparison runs in constant time, with no branch on the bytes.
import java.nio.ByteBuffer;
import java.security.MessageDigest;

public class DigestEquality {
    static byte[] tag(ByteBuffer buffer, long serial) {
        return buffer.putLong(0, serial * 0x9e3779b97f4a7c15L).array();
    }

    public static void main(String[] arguments) {
        byte[] known = tag(ByteBuffer.allocate(8), 2_000_000_000L);
        ByteBuffer buffer = ByteBuffer.allocate(8);
        System.out.println("ready");
        long serial = 0;
        while (!MessageDigest.isEqual(tag(buffer, serial), known)) {
            serial++;
        }
        System.out.println(serial);
    }
}
