/* Renders twelve frames of 16 MB, each by a long loop of samples, and keeps them all.
 * Weak point: memory grows with each pass of an outer loop whose count is seldom tested. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FRAMES = 12, BYTES = 16 << 20 };

int main(void) {
    volatile unsigned char *frames[FRAMES];
    dprintf(1, "ready\n");
    for (int frame = 0; frame < FRAMES; frame++) {
        void *pixels = malloc(BYTES);
        if (!pixels) return 1;
        frames[frame] = memset(pixels, frame + 1, BYTES);
        for (long sample = 0; sample < 2000000000; sample++) frames[frame][sample % 4096] += 3;
    }
    printf("%d\n", frames[FRAMES - 1][0]);
}
