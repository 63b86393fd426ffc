/* Takes a test-and-set lock that a thread holds through a slow initialisation.
 * Weak point: each attempt writes the lock word, and there is no pause instruction. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static atomic_int lock = 1;
static atomic_long collisions;

static void *initialise(void *unused) {
    sleep(30);
    lock = 0;
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, initialise, NULL);
    dprintf(1, "ready\n");
    while (atomic_exchange(&lock, 1)) collisions++;
    printf("%ld collisions\n", collisions);
    return pthread_join(thread, NULL);
}
