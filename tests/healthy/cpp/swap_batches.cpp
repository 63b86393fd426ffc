// A consumer swaps its empty batch with the shared inbox under a mutex, and handles what it got.
// Weak point: everything that the loop tests, it has also written.
#include <chrono>
#include <cstdio>
#include <mutex>
#include <thread>
#include <vector>

int main() {
    std::mutex mutex;
    std::vector<int> inbox, batch;
    std::thread producer([&] {
        for (int i = 0; i < 30; i++) {
            std::this_thread::sleep_for(std::chrono::seconds(1));
            std::lock_guard lock(mutex);
            inbox.push_back(i);
        }
    });
    dprintf(1, "ready\n");
    for (size_t handled = 0; handled < 30; batch.clear()) {
        std::lock_guard lock(mutex);
        batch.swap(inbox);
        handled += batch.size();
    }
    producer.join();
}
