// Benchmarks a map by inserting and erasing keys, and looks at its stop flag once in a million rounds.
// Weak point: a short trace never sees the flag being read.
#include <atomic>
#include <chrono>
#include <cstdio>
#include <map>
#include <thread>

int main() {
    std::atomic<bool> stop = false;
    std::thread timer([&] {
        std::this_thread::sleep_for(std::chrono::seconds(30));
        stop = true;
    });
    std::map<int, long> entries{{1, 1}, {9, 9}};
    dprintf(1, "ready\n");
    for (long round = 1; round % (1 << 20) != 0 || !stop; round++) {
        entries[5] = round;
        entries.erase(5);
    }
    timer.join();
}
