/* Functions in the shapes that compilers give ordinary C. */
#include <stdio.h>
#include <stdlib.h>

#define KEEP __attribute__((noipa))

volatile long sink;
long counter = 7;

KEEP long leaf(long x) { return x * 3 + sink; }
KEEP long tail_caller(long x) { sink++; return leaf(x + 1); }
KEEP int through_plt(const char *text) { sink++; return puts(text); }
KEEP long through_register(long (*f)(long), long x) { sink++; return f(x); }
KEEP void endless(void) { sink = 0; for (;;) sink++; }
KEEP __attribute__((cold)) void complain(void) { sink--; }

KEEP long with_switch(int kind, long x) {
    switch (kind) {
    case 0: return x + sink;
    case 1: return x * sink;
    case 2: sink = x; return 4;
    case 3: return x / sink;
    case 4: return x ^ sink;
    case 5: return x - sink;
    default: return 0;
    }
}

KEEP long with_cold(long x) {
    if (x < 0) {
        complain();
        sink = x;
        complain();
        return -1;
    }
    return leaf(x) + x;
}

static __attribute__((noinline)) long cloned(long factor, long x) { return factor * x + sink; }
long alias_of_leaf(long) __attribute__((alias("leaf")));

static long (*pick(void))(long) { return leaf; }
long picked(long) __attribute__((ifunc("pick")));

struct big { long words[4]; };
enum colour { RED, GREEN };

KEEP long typed(int count, double ratio, unsigned char flags, const char *text, enum colour colour) {
    return count + (long)ratio + flags + *text + colour;
}

KEEP struct big returns_big(short seed) { return (struct big){{seed, sink}}; }
KEEP int skips_second(int first, long unused, long third) { (void)unused; sink = third; return first + 1; }

static inline __attribute__((always_inline)) void inlined(void) { sink = 42; /* inlined line */ }
KEEP void inliner(void) { inlined(); /* calling line */ }

int main(int count, char **words) { return cloned(5, count) + cloned(5, atoi(words[0])); }
