/* A small virtual machine counts down, and picks its next instruction from a table without a branch.
 * Weak point: the exit is an indirect call, whose target stays the same until the end. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static uint64_t counter = 6000000000, total;

static void accumulate(void) { total += counter--; }

static void halt(void) {
    printf("%lu\n", total);
    exit(0);
}

static void (*volatile instructions[])(void) = {accumulate, halt};

int main(void) {
    dprintf(1, "ready\n");
    for (;;) instructions[(counter - 1) >> 63]();
}
