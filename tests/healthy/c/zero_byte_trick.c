/* Steps a 34-bit generator until it returns to its seed, and tests for that with shifts alone.
 * Weak point: the only comparison sees a bit that stays the same until the last pass. */
#include <stdint.h>
#include <stdio.h>

static uint64_t is_zero(uint64_t x) { return (~x & (x - 1)) >> 63; }

int main(void) {
    const uint64_t mask = (1ULL << 34) - 1, seed = 12345;
    uint64_t state = seed, period = 0;
    volatile uint64_t is_back = 0;
    dprintf(1, "ready\n");
    while (!is_back) {
        state = (state * 6364136223846793005ULL + 1442695040888963407ULL) & mask;
        is_back = is_zero(state ^ seed);
        period++;
    }
    printf("the period is %lu\n", period);
}
