/* Fills an arena of 64 MB with slowly computed values, and lets a guard page tell it when that is full.
 * Weak point: the loop has no exit but a fault, and it touches ever more memory. */
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BYTES = 64 << 20, GUARD = 4096 };

static void on_full(int number) { _exit(number != SIGSEGV); }

int main(void) {
    char *arena = mmap(NULL, BYTES + GUARD, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (arena == MAP_FAILED || mprotect(arena + BYTES, GUARD, PROT_NONE)) return 1;
    signal(SIGSEGV, on_full);
    dprintf(1, "ready\n");
    double level = 0.5;
    for (volatile double *next = (double *)arena;; next++) {
        for (int step = 0; step < 600; step++) level = 3.9 * level * (1 - level);
        *next = level;
    }
}
