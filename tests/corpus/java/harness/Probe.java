package corpus;

import java.util.BitSet;

/** The functions that tools/probes.py calls. */
public final class Probe {
    private static final int MUTANT = Integer.parseInt(System.getenv("PROBE_MUTANT"));
    private static final int FIRST = Integer.parseInt(System.getenv("PROBE_FIRST"));
    private static final int LAST = Integer.parseInt(System.getenv("PROBE_LAST"));
    private static final BitSet SEEN = new BitSet();
    private static int steps;

    private Probe() {}

    public static boolean at(int number) {
        if (++steps > FIRST && !SEEN.get(number)) {
            SEEN.set(number);
            System.err.println("probe ".concat(Integer.toString(number)));
        }
        if (steps == LAST) {
            Runtime.getRuntime().halt(77);
        }
        return number == MUTANT;
    }

    /** Makes a statement of an expression. */
    public static void use(Object value) {}
}
