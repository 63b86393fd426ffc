/* Measures scheduling jitter, until it has seen 60 billion cycles in which it was not interrupted.
 * Weak point: a clock that leaps makes every reading an interruption, so the total never grows. */
#include <stdint.h>
#include <stdio.h>
#include <x86intrin.h>

int main(void) {
    uint64_t quiet = 0, interruptions = 0, last = __rdtsc();
    dprintf(1, "ready\n");
    while (quiet < 60000000000) {
        uint64_t now = __rdtsc();
        if (now - last > 100000)
            interruptions++;
        else
            quiet += now - last;
        last = now;
    }
    printf("%lu interruptions\n", interruptions);
}
