/* Refines a square root until it has used up its soft limit of CPU time.
 * Weak point: the state is a fixed point, and the signal comes from a resource limit and not a timer. */
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

static volatile double root = 1;

static void on_limit(int number) { _exit(number == SIGXCPU && root > 1.41 ? 0 : 1); }

int main(void) {
    struct rlimit limit;
    getrlimit(RLIMIT_CPU, &limit);
    limit.rlim_cur = 25;
    signal(SIGXCPU, on_limit);
    if (setrlimit(RLIMIT_CPU, &limit)) return 1;
    dprintf(1, "ready\n");
    for (;;) root = (root + 2 / root) / 2;
}
