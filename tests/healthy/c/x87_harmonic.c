/* Adds up the harmonic series in long double until it passes 23.5.
 * Weak point: both the sum and its comparison are in x87 registers. */
#include <stdio.h>

int main(void) {
    long double sum = 0, terms = 0;
    dprintf(1, "ready\n");
    while (sum < 23.5L) sum += 1 / ++terms;
    printf("%.0Lf terms\n", terms);
}
