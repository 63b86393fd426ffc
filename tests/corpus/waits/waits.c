// Deadlocks and healthy waits in C. The argument names the function to run.
#define _GNU_SOURCE
#include <aio.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { LONG_SECONDS = 100 };
static pthread_mutex_t table = PTHREAD_MUTEX_INITIALIZER, journal = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t index_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t step;
static sem_t slots;
static int finished;
static char payload[4 << 20];

static pthread_t spawn(void *(*work)(void *), void *argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, argument)) abort();
    return thread;
}

static void *shared(size_t size) {
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

static int locked_file(const char *name) {
    int file = open(name, O_CREAT | O_RDWR, 0600);
    if (flock(file, LOCK_EX)) abort();
    return file;
}

static void *report_statistics(void *unused) {
    for (int round = 0; round < LONG_SECONDS; round++) {
        sleep(1);
        fprintf(stderr, "alive for %d s\n", round);
    }
    return unused;
}

static void *await_finish(void *unused) {
    pthread_mutex_lock(&table);
    while (!finished) pthread_cond_wait(&changed, &table);
    pthread_mutex_unlock(&table);
    return unused;
}

static void finish(void) {
    pthread_mutex_lock(&table);
    finished = 1;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&table);
}

// Deadlocks.

static void *commit(void *is_checkpoint) {
    for (int round = 0; round < 1000; round++) {
        pthread_mutex_lock(is_checkpoint ? &journal : &table);
        usleep(1000);
        pthread_mutex_lock(is_checkpoint ? &table : &journal);
        pthread_mutex_unlock(&journal);
        pthread_mutex_unlock(&table);
    }
    return NULL;
}

static void checkpoint_order(void) {
    spawn(report_statistics, NULL);
    spawn(commit, "checkpoint");
    pthread_join(spawn(commit, NULL), NULL);
}

static void log_line(const char *text) {
    time_t now = time(NULL);
    char line[64];
    snprintf(line, sizeof line, "%d %s", localtime(&now)->tm_sec, text);
    strcpy(payload, line);
}

static void log_signal(int number) { log_line(number == SIGALRM ? "timer" : "signal"); }

static void localtime_in_handler(void) {
    log_line("started");
    signal(SIGALRM, log_signal);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    for (int request = 0; request < 10000000; request++) log_line("request");
}

static void *load_plugin(void *path) {
    pthread_mutex_lock(&table);
    if (access(path, R_OK)) return NULL;
    pthread_mutex_unlock(&table);
    return path;
}

static void holder_exited(void) {
    spawn(report_statistics, NULL);
    pthread_join(spawn(load_plugin, "missing.so"), NULL);
    load_plugin("/dev/null");
}

static void *set_finished(void *unused) {
    usleep(100000);
    pthread_mutex_lock(&table);
    finished = 1;
    pthread_mutex_unlock(&table);
    return unused;
}

static void signal_dropped(void) {
    spawn(set_finished, NULL);
    await_finish(NULL);
}

static void *flush_journal(void *seconds) {
    pthread_mutex_lock(&journal);
    sleep((long)seconds);
    pthread_mutex_unlock(&journal);
    return NULL;
}

static void fork_while_locked(void) {
    pthread_t flusher = spawn(flush_journal, (void *)1);
    usleep(100000);
    if (!fork()) _exit(flush_journal(0) != NULL);
    pthread_join(flusher, NULL);
    wait(NULL);
}

static void write_end_left_open(void) {
    int ends[2];
    if (pipe(ends)) abort();
    if (!fork()) {
        dup2(ends[0], 0);
        execlp("sort", "sort", NULL);
    }
    dprintf(ends[1], "pear\napple\n");
    close(ends[1]);
    wait(NULL);
}

static void *look_up(void *is_missing) {
    pthread_rwlock_rdlock(&index_lock);
    if (is_missing) pthread_rwlock_wrlock(&index_lock);
    pthread_rwlock_unlock(&index_lock);
    return NULL;
}

static void read_lock_upgraded(void) {
    spawn(report_statistics, NULL);
    pthread_join(spawn(look_up, "missing"), NULL);
}

static void *simulate(void *rows) {
    for (long row = 0; row < (long)rows; row++) pthread_barrier_wait(&step);
    return NULL;
}

static void barrier_skipped(void) {
    pthread_barrier_init(&step, NULL, 3);
    pthread_t threads[] = {spawn(simulate, (void *)34), spawn(simulate, (void *)33), spawn(simulate, (void *)33)};
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
}

static void file_lock_order(void) {
    int is_child = !fork();
    locked_file(is_child ? "spool.lock" : "index.lock");
    usleep(300000);
    locked_file(is_child ? "index.lock" : "spool.lock");
}

static void both_send_first(void) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) abort();
    int side = !fork();
    close(ends[!side]);
    send(ends[side], payload, sizeof payload, 0);
    recv(ends[side], payload, sizeof payload, MSG_WAITALL);
}

static void *download(void *unused) {
    for (int item = 0; item < 20; item++) {
        sem_wait(&slots);
        if (item % 5 == 4) continue;
        usleep(1000);
        sem_post(&slots);
    }
    return unused;
}

static void post_dropped(void) {
    sem_init(&slots, 0, 2);
    spawn(download, NULL);
    pthread_join(spawn(download, NULL), NULL);
}

static void join_under_lock(void) {
    pthread_t worker = spawn(await_finish, NULL);
    usleep(100000);
    pthread_mutex_lock(&table);
    finished = 1;
    pthread_cond_broadcast(&changed);
    pthread_join(worker, NULL);
    pthread_mutex_unlock(&table);
}

// Healthy waits.

static void post(int number) {
    if (number) sem_post(&slots);
}

static void handler_posts(void) {
    sem_init(&slots, 0, 0);
    signal(SIGTERM, post);
    pthread_t worker = spawn(await_finish, NULL);
    while (sem_wait(&slots)) continue;
    finish();
    pthread_join(worker, NULL);
}

static void notified(union sigval unused) {
    (void)unused;
    finish();
}

static void timer_thread(void) {
    timer_t timer;
    timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_THREAD, .sigev_notify_function = notified}, &timer);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = LONG_SECONDS}, NULL);
    await_finish(NULL);
}

static void child_posts(void) {
    sem_t *done = shared(sizeof *done);
    sem_init(done, 1, 0);
    if (!fork()) {
        sleep(LONG_SECONDS);
        _exit(sem_post(done));
    }
    sem_wait(done);
}

static void stopped_holder(void) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_t *lock = shared(sizeof *lock);
    pthread_mutex_init(lock, &attributes);
    if (!fork()) {
        pthread_mutex_lock(lock);
        raise(SIGSTOP);
        _exit(pthread_mutex_unlock(lock));
    }
    waitpid(-1, NULL, WUNTRACED);
    pthread_mutex_lock(lock);
}

static void *back_off(void *unused) {
    pthread_mutex_lock(&journal);
    usleep(200000);
    if (!pthread_mutex_timedlock(&table, &(struct timespec){time(NULL) + LONG_SECONDS, 0})) pthread_mutex_unlock(&table);
    pthread_mutex_unlock(&journal);
    return unused;
}

static void timed_cycle(void) {
    pthread_mutex_lock(&table);
    spawn(back_off, NULL);
    usleep(100000);
    flush_journal(0);
}

static void *unlock_later(void *unused) {
    sleep(LONG_SECONDS);
    pthread_mutex_unlock(&table);
    return unused;
}

// Old code uses a default mutex as a binary semaphore, which glibc allows.
static void mutex_as_semaphore(void) {
    pthread_mutex_lock(&table);
    spawn(unlock_later, NULL);
    pthread_mutex_lock(&table);
}

static void interrupt(int number) { finished = number; }

// An alarm is the usual time limit for `flock`.
static void alarm_ends_flock(void) {
    int is_child = !fork();
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL);
    locked_file(is_child ? "spool.lock" : "index.lock");
    usleep(300000);
    alarm(LONG_SECONDS);
    flock(open(is_child ? "index.lock" : "spool.lock", O_RDWR), LOCK_EX);
}

static void asynchronous_read(void) {
    struct aiocb request = {.aio_buf = payload, .aio_nbytes = 1};
    aio_read(&request);
    aio_suspend((const struct aiocb *[]){&request}, 1, NULL);
}

// The program ends with its last thread, and the worker waits for a signal's handler.
static void *await_post(void *unused) {
    while (sem_wait(&slots)) continue;
    return unused;
}

static void main_thread_exited(void) {
    sem_init(&slots, 0, 0);
    signal(SIGUSR1, post);
    spawn(await_post, NULL);
    pthread_exit(NULL);
}

static void *append(void *unused) {
    for (int round = 0; round < 1000; round++) {
        pthread_mutex_lock(&table);
        pthread_mutex_lock(&journal);
        usleep(20000);
        pthread_mutex_unlock(&journal);
        pthread_mutex_unlock(&table);
    }
    return unused;
}

static void convoy(void) {
    for (int i = 0; i < 15; i++) spawn(append, NULL);
    pthread_join(spawn(append, NULL), NULL);
}

#define CASE(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    CASE(checkpoint_order), CASE(localtime_in_handler), CASE(holder_exited), CASE(signal_dropped),
    CASE(fork_while_locked), CASE(write_end_left_open), CASE(read_lock_upgraded), CASE(barrier_skipped),
    CASE(file_lock_order), CASE(both_send_first), CASE(post_dropped), CASE(join_under_lock),
    CASE(handler_posts), CASE(timer_thread), CASE(child_posts), CASE(stopped_holder), CASE(timed_cycle),
    CASE(mutex_as_semaphore), CASE(alarm_ends_flock), CASE(asynchronous_read), CASE(main_thread_exited),
    CASE(convoy),
};

int main(int count, char **arguments) {
    dprintf(1, "ready\n");
    for (size_t i = 0; count > 1 && i < sizeof cases / sizeof *cases; i++)
        if (!strcmp(cases[i].name, arguments[1])) cases[i].run();
}
