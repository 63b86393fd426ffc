/* Polls a thread with pthread_tryjoin_np, and keeps a histogram of its own polls.
 * Weak point: the awaited word is cleared by the kernel, and the wait writes memory. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void *download(void *result) {
    sleep(30);
    return result;
}

int main(void) {
    static unsigned long histogram[16];
    pthread_t thread;
    pthread_create(&thread, NULL, download, NULL);
    dprintf(1, "ready\n");
    for (unsigned long polls = 0; pthread_tryjoin_np(thread, NULL) != 0; polls++) histogram[polls % 16]++;
    printf("%lu polls in the first bucket\n", histogram[0]);
}
