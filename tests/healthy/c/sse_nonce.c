/* Tries four nonces at a time with SSE2, until one scrambles to the wanted value.
 * Weak point: the comparison is read through movemask, which gives zero until the end. */
#include <emmintrin.h>
#include <stdio.h>

static __m128i scramble(__m128i x) {
    for (int round = 0; round < 24; round++) {
        x = _mm_add_epi32(x, _mm_slli_epi32(x, 10));
        x = _mm_xor_si128(x, _mm_srli_epi32(x, 6));
    }
    return x;
}

int main(void) {
    volatile unsigned secret = 0xc0ffee42;
    __m128i wanted = scramble(_mm_set1_epi32((int)secret)), nonces = _mm_setr_epi32(0, 1, 2, 3);
    dprintf(1, "ready\n");
    while (!_mm_movemask_epi8(_mm_cmpeq_epi32(scramble(nonces), wanted)))
        nonces = _mm_add_epi32(nonces, _mm_set1_epi32(4));
    printf("found near %x\n", (unsigned)_mm_cvtsi128_si32(nonces));
}
