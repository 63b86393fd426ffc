// Waits for the last owner of a session to let go, by locking a weak pointer again and again.
// Weak point: each pass raises and lowers the very count that it waits on.
#include <chrono>
#include <cstdio>
#include <memory>
#include <thread>

struct Session {
    long probes = 0;
};

int main() {
    auto session = std::make_shared<Session>();
    std::weak_ptr<Session> observer = session;
    std::thread owner([held = std::move(session)]() mutable {
        std::this_thread::sleep_for(std::chrono::seconds(30));
        held.reset();
    });
    dprintf(1, "ready\n");
    while (auto alive = observer.lock()) alive->probes++;
    owner.join();
}
