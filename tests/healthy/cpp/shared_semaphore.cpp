// Takes 30 tickets from a semaphore in shared memory without blocking, and notes its misses in a deque.
// Weak point: a wait on another process allocates and frees as it goes.
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <deque>

int main() {
    void *page = mmap(nullptr, sizeof(sem_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    auto *tickets = static_cast<sem_t *>(page);
    if (page == MAP_FAILED || sem_init(tickets, 1, 0)) return 1;
    if (fork() == 0) {
        for (int i = 0; i < 30; i++) {
            sleep(1);
            sem_post(tickets);
        }
        return 0;
    }
    dprintf(1, "ready\n");
    std::deque<long> recent_misses(100);
    for (long taken = 0, attempt = 0; taken < 30; attempt++) {
        if (sem_trywait(tickets) == 0) {
            taken++;
        } else {
            recent_misses.push_back(attempt);
            recent_misses.pop_front();
        }
    }
    return wait(nullptr) < 0;
}
