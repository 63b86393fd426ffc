/* Compounds a tiny rate of interest until the floating-point unit reports an overflow.
 * Weak point: the exit tests a status register, and the growing value is never compared. */
#include <fenv.h>
#include <stdio.h>

int main(void) {
    volatile double balance = 1;
    long periods = 0;
    feclearexcept(FE_ALL_EXCEPT);
    dprintf(1, "ready\n");
    for (; !fetestexcept(FE_OVERFLOW); periods++) balance *= 1.0000002;
    printf("it overflows after %ld periods\n", periods);
}
