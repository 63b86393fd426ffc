/* Multiplies matrices until SIGALRM's handler jumps out of the loop.
 * Weak point: the loop has no exit, and reads nothing that the handler writes. */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static sigjmp_buf time_is_up;
static volatile double a[8][8], b[8][8], product[8][8];
static volatile long rounds;

static void on_alarm(int number) { siglongjmp(time_is_up, number); }

int main(void) {
    if (sigsetjmp(time_is_up, 1)) {
        printf("%ld products\n", rounds);
        return 0;
    }
    signal(SIGALRM, on_alarm);
    alarm(30);
    dprintf(1, "ready\n");
    for (;; rounds++)
        for (int i = 0; i < 8; i++)
            for (int j = 0; j < 8; j++) {
                double sum = 0;
                for (int k = 0; k < 8; k++) sum += a[i][k] * b[k][j];
                product[i][j] = sum;
            }
}
