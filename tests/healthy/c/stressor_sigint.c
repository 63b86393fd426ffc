/* A stress tool's worker adds up bytes until its parent interrupts it, and then reports its count.
 * Weak point: it has no thread, timer or child, and its only handler is SIGINT's. */
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile sig_atomic_t interrupted;
static volatile unsigned char block[512];

static void on_interrupt(int number) { interrupted = number; }

int main(void) {
    signal(SIGINT, on_interrupt);
    pid_t worker = fork();
    if (worker < 0) return 1;
    if (worker == 0) {
        dprintf(1, "ready\n");
        unsigned long operations = 0, sum = 0;
        for (; !interrupted; operations++)
            for (size_t i = 0; i < sizeof block; i++) sum += block[i];
        printf("%lu operations, sum %lu\n", operations, sum);
        return 0;
    }
    sleep(30);
    kill(worker, SIGINT);
    int status;
    return wait(&status) < 0 || status != 0;
}
