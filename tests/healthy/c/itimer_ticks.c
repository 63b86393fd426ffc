/* Copies a buffer until a profiling timer has ticked 25 times.
 * Weak point: the exit compares a count with a bound, and the timer is not in /proc/PID/timers. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>

static volatile sig_atomic_t ticks;
char source[16384], target[16384];

static void on_tick(int number) { ticks += number == SIGPROF; }

int main(void) {
    struct itimerval every_second = {{1, 0}, {1, 0}};
    signal(SIGPROF, on_tick);
    setitimer(ITIMER_PROF, &every_second, NULL);
    dprintf(1, "ready\n");
    long copies = 0;
    while (ticks < 25) {
        source[0] = (char)copies++;
        memcpy(target, source, sizeof target);
    }
    printf("%ld copies\n", copies);
}
