// Tosses coins until it has seen 31 heads in a row.
// Weak point: the run and its record are kept by arithmetic and Math.max, and the record seldom moves.
public class LongestRun {
    public static void main(String[] arguments) {
        System.out.println("ready");
        // This shift register has the full period of 2^32 - 1, so every run of up to 32 ones occurs.
        int register = 0x1234_5678;
        long run = 0;
        long record = 0;
        while (record < 31) {
            register ^= register << 13;
            register ^= register >>> 17;
            register ^= register << 5;
            run = (run + 1) * (register & 1);
            record = Math.max(record, run);
        }
        System.out.println(register);
    }
}
