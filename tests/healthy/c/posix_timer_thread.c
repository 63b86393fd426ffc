/* Sums a table until a POSIX timer's notification thread lowers the number of rounds.
 * Weak point: the counter is years from its bound, and it is the bound that will move. */
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

static atomic_long most_rounds = LONG_MAX;
static volatile int table[256];

static void on_expiry(union sigval value) { most_rounds = value.sival_int; }

int main(void) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = on_expiry};
    if (timer_create(CLOCK_MONOTONIC, &event, &timer)) return 1;
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = 30}, NULL);
    dprintf(1, "ready\n");
    long round, sum = 0;
    for (round = 0; round < most_rounds; round++)
        for (int i = 0; i < 256; i++) sum += table[i];
    printf("%ld after %ld rounds\n", sum, round);
}
