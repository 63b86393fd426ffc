// Steps a spinner's frames while it polls a future with a zero timeout.
// Weak point: the wait does work of its own, which repeats with a period of four.
#include <chrono>
#include <cstdio>
#include <future>
#include <string>
#include <thread>

using namespace std::chrono_literals;

int main() {
    auto answer = std::async(std::launch::async, [] {
        std::this_thread::sleep_for(30s);
        return 42;
    });
    dprintf(1, "ready\n");
    std::string line;
    for (unsigned frame = 0; answer.wait_for(0s) != std::future_status::ready; frame++)
        line = std::string("waiting for the answer ") + "|/-\\"[frame % 4];
    return answer.get() != 42;
}
