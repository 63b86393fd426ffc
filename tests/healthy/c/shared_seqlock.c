/* Reads a quote from shared memory under a sequence lock, until another process raises the price.
 * Weak point: the awaited value is compared only after it was copied to private memory. */
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

struct feed {
    atomic_uint sequence;
    volatile double prices[32];
};

int main(void) {
    struct feed *feed = mmap(NULL, sizeof *feed, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (feed == MAP_FAILED) return 1;
    if (fork() == 0) {
        for (int second = 1; second <= 30; second++) {
            sleep(1);
            feed->sequence++;
            feed->prices[7] = second;
            feed->sequence++;
        }
        return 0;
    }
    dprintf(1, "ready\n");
    static volatile double copy[32];
    unsigned before;
    do {
        before = feed->sequence;
        for (int i = 0; i < 32; i++) copy[i] = feed->prices[i];
    } while (before % 2 || before != feed->sequence || copy[7] < 30);
    return wait(NULL) < 0;
}
