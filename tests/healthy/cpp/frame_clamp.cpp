// A game loop simulates 30 seconds, and skips any frame so long that the machine must have been suspended.
// Weak point: under a clock that leaps, every frame is skipped.
#include <chrono>
#include <cstdio>

using namespace std::chrono;

int main() {
    steady_clock::duration simulated{};
    long skipped = 0;
    auto last = steady_clock::now();
    dprintf(1, "ready\n");
    while (simulated < 30s) {
        auto now = steady_clock::now();
        if (now - last < 250ms)
            simulated += now - last;
        else
            skipped++;
        last = now;
    }
    printf("%ld frames skipped\n", skipped);
}
