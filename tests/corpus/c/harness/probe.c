#include "probe.h"

#include <stdio.h>
#include <stdlib.h>

int corpus_probe(int number) {
    static int mutant, first, last, steps;
    static char seen[1 << 20];
    if (steps++ == 0) {
        mutant = atoi(getenv("PROBE_MUTANT"));
        first = atoi(getenv("PROBE_FIRST"));
        last = atoi(getenv("PROBE_LAST"));
    }
    if (steps > first && !seen[number]) {
        seen[number] = 1;
        fprintf(stderr, "probe %d\n", number);
    }
    if (steps == last)
        _Exit(77);
    return number == mutant;
}
