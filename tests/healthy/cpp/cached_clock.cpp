// Formats lines until a deadline, by a coarse clock that a ticker thread keeps in a variable.
// Weak point: the loop makes no call for the time, so its clock stands still in a copy.
#include <atomic>
#include <chrono>
#include <cstdio>
#include <ctime>
#include <thread>

static std::atomic<time_t> now;

int main() {
    now = time(nullptr);
    const time_t deadline = now + 30;
    std::thread ticker([deadline] {
        while ((now = time(nullptr)) < deadline) std::this_thread::sleep_for(std::chrono::milliseconds(250));
    });
    dprintf(1, "ready\n");
    char line[64];
    long bytes = 0;
    while (now < deadline) bytes += snprintf(line, sizeof line, "GET /index.html %d", 200);
    printf("%ld bytes\n", bytes);
    ticker.join();
}
