// Runs the current phase through a virtual call, until a controller installs the one that throws.
// Weak point: no comparison reads the shared pointer. It only chooses the target of a call.
#include <atomic>
#include <chrono>
#include <cstdio>
#include <thread>

struct Finished {};

struct Phase {
    virtual void step() = 0;
};

struct Measuring : Phase {
    long steps = 0;
    void step() override { steps++; }
};

struct Stopping : Phase {
    void step() override { throw Finished{}; }
};

int main() {
    Measuring measuring;
    Stopping stopping;
    std::atomic<Phase *> phase = &measuring;
    std::thread controller([&] {
        std::this_thread::sleep_for(std::chrono::seconds(30));
        phase = &stopping;
    });
    dprintf(1, "ready\n");
    try {
        for (;;) phase.load()->step();
    } catch (Finished) {
        printf("%ld steps\n", measuring.steps);
    }
    controller.join();
}
