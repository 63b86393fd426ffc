/* A benchmark thread measures strlen until the main thread cancels it.
 * Weak point: the loop's only exit is inside pthread_testcancel, on a word of thread-local storage. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char *volatile text = "the quick brown fox jumps over the lazy dog";
static size_t characters;

static void *measure(void *unused) {
    for (;;) {
        characters += strlen(text);
        pthread_testcancel();
    }
    return unused;
}

int main(void) {
    pthread_t worker;
    pthread_create(&worker, NULL, measure, NULL);
    dprintf(1, "ready\n");
    sleep(30);
    pthread_cancel(worker);
    pthread_join(worker, NULL);
    printf("%zu characters\n", characters);
}
