/* Counts 30 rising edges of a square wave that it derives from the fraction of the current second.
 * Weak point: a clock that leaps by whole seconds always shows the same fraction. */
#include <stdbool.h>
#include <stdio.h>
#include <sys/time.h>

int main(void) {
    bool was_high = true;
    dprintf(1, "ready\n");
    for (int edges = 0; edges < 30;) {
        struct timeval now;
        gettimeofday(&now, NULL);
        bool is_high = now.tv_usec < 500000;
        edges += is_high && !was_high;
        was_high = is_high;
    }
}
