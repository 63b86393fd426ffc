/* Checks its routing table over and over, until three reloads have been asked for with SIGHUP.
 * Weak point: the handler changes a count and not a flag, and each pass makes many comparisons. */
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile sig_atomic_t generation = 100;
static volatile int routes[200];

static void on_hangup(int number) { generation += number == SIGHUP; }

int main(void) {
    signal(SIGHUP, on_hangup);
    pid_t worker = fork();
    if (worker < 0) return 1;
    if (worker == 0) {
        dprintf(1, "ready\n");
        while (generation < 103)
            for (int i = 0; i < 200; i++)
                if (routes[i] != generation) routes[i] = generation;
        return 0;
    }
    for (int i = 0; i < 3; i++) {
        sleep(10);
        kill(worker, SIGHUP);
    }
    int status;
    return wait(&status) < 0 || status != 0;
}
