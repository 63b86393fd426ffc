// A logger takes the whole of a lock-free list with an exchange, until it has had 30 records.
// Weak point: the shared head is written on every pass, and is tested only in a register.
#include <atomic>
#include <chrono>
#include <cstdio>
#include <thread>

struct Record {
    Record *next;
};

static std::atomic<Record *> head;

int main() {
    std::thread producer([] {
        for (int i = 0; i < 30; i++) {
            std::this_thread::sleep_for(std::chrono::seconds(1));
            auto *record = new Record{head.load()};
            while (!head.compare_exchange_weak(record->next, record)) continue;
        }
    });
    dprintf(1, "ready\n");
    for (int logged = 0; logged < 30;) {
        for (Record *record = head.exchange(nullptr); record; logged++) {
            Record *next = record->next;
            delete record;
            record = next;
        }
    }
    producer.join();
}
