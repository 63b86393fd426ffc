/* A consumer locks each of six mailboxes in turn and empties it. A letter arrives every second.
 * Weak point: the consumer writes the very counts that it waits on. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum { BOXES = 6, LETTERS = 30 };

static struct {
    pthread_mutex_t lock;
    int waiting;
} boxes[BOXES];

static void *deliver(void *unused) {
    for (int i = 0; i < LETTERS; i++) {
        sleep(1);
        pthread_mutex_lock(&boxes[i % BOXES].lock);
        boxes[i % BOXES].waiting++;
        pthread_mutex_unlock(&boxes[i % BOXES].lock);
    }
    return unused;
}

int main(void) {
    pthread_t postman;
    for (int i = 0; i < BOXES; i++) pthread_mutex_init(&boxes[i].lock, NULL);
    pthread_create(&postman, NULL, deliver, NULL);
    dprintf(1, "ready\n");
    for (int received = 0, i = 0; received < LETTERS; i = (i + 1) % BOXES) {
        pthread_mutex_lock(&boxes[i].lock);
        received += boxes[i].waiting;
        boxes[i].waiting = 0;
        pthread_mutex_unlock(&boxes[i].lock);
    }
    return pthread_join(postman, NULL);
}
