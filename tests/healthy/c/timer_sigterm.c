/* Keeps a heater loop running until its own POSIX timer sends SIGTERM, whose handler clears a flag.
 * Weak point: a handler of a signal that usually ends a process is not counted. */
#include <signal.h>
#include <stdio.h>
#include <time.h>

static volatile sig_atomic_t running = 1;

static void on_term(int number) { running = number != SIGTERM; }

int main(void) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGTERM};
    signal(SIGTERM, on_term);
    if (timer_create(CLOCK_BOOTTIME, &event, &timer)) return 1;
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = 30}, NULL);
    dprintf(1, "ready\n");
    volatile double heat = 1;
    while (running)
        for (int i = 0; i < 100; i++) heat = heat * 0.5 + 1;
    printf("%f\n", heat);
}
