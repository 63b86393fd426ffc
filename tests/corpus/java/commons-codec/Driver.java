import java.util.HashSet;
import java.util.Map;
import java.util.StringTokenizer;
import org.apache.commons.codec.binary.Base64;
import org.apache.commons.codec.digest.Sha2Crypt;
import org.apache.commons.codec.language.DoubleMetaphone;
import org.apache.commons.codec.language.Metaphone;

final class Driver {
    static Object phonetics(int size) throws Exception {
        var sounds = new HashSet<String>();
        var words = new StringTokenizer("quoffey vaçon " + new String(Harness.words(200 * size)));
        while (words.hasMoreTokens()) {
            String word = words.nextToken();
            sounds.add(new DoubleMetaphone().encode(word));
            sounds.add(new Metaphone().encode(word));
        }
        return sounds;
    }

    static Object base64(int size) throws Exception {
        return Base64.decodeBase64(Base64.encodeBase64Chunked(Harness.words(100 * size)));
    }

    static Object crypt(int size) throws Exception {
        return Sha2Crypt.sha256Crypt(Harness.words(70), "$5$rounds=" + 500 * size + "$salt");
    }

    public static void main(String[] arguments) throws Exception {
        Harness.run(arguments, Map.of("phonetics", Driver::phonetics, "base64", Driver::base64, "crypt", Driver::crypt));
    }
}
