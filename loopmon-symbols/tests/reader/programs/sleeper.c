/* Sleeps in read() under a few frames, each of which prints its canonical frame address. */
#include <alloca.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))
#define REPORT() printf("%s %lu\n", __func__, (unsigned long)__builtin_dwarf_cfa())

volatile long sink;

KEEP void inner(void) {
    char buffer[200];
    REPORT();
    puts("ready");
    fflush(stdout);
    sink = read(0, buffer, sizeof buffer);
}

KEEP void handler(int number) { REPORT(); inner(); sink = number; }

KEEP void with_alloca(long size) {
    REPORT();
    char *space = memset(alloca(size), 0, size);
    inner();
    sink = (long)space;
}

KEEP void outer(const char *way) {
    REPORT();
    if (!strcmp(way, "signal")) {
        signal(SIGUSR1, handler);
        raise(SIGUSR1);
    } else if (!strcmp(way, "alloca")) {
        with_alloca(100);
    } else {
        inner();
    }
    sink++;
}

int main(int count, char **words) { outer(words[count - 1]); return sink; }
