// Deadlocks and healthy waits in C++. The argument names the function to run.
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <functional>
#include <future>
#include <iostream>
#include <latch>
#include <map>
#include <shared_mutex>
#include <thread>
#include <vector>

using namespace std::chrono_literals;
using std::this_thread::sleep_for;
constexpr auto LONG = 100s;

class Pool {
    std::mutex mutex;
    std::condition_variable wake;
    std::deque<std::packaged_task<void()>> tasks;
    bool is_closing = false;
    std::vector<std::jthread> workers;

    void work() {
        std::unique_lock lock(mutex);
        while (wake.wait(lock, [&] { return is_closing || !tasks.empty(); }), !tasks.empty()) {
            auto task = std::move(tasks.front());
            tasks.pop_front();
            lock.unlock();
            task();
            lock.lock();
        }
    }

  public:
    bool notifies_on_close = true;

    explicit Pool(int size) {
        while (size--) workers.emplace_back([this] { work(); });
    }

    ~Pool() {
        std::lock_guard lock(mutex);
        is_closing = true;
        if (notifies_on_close) wake.notify_all();
    }

    std::future<void> submit(std::function<void()> task) {
        std::lock_guard lock(mutex);
        wake.notify_one();
        return tasks.emplace_back(std::move(task)).get_future();
    }
};

void start_heartbeat() {
    std::thread([] {
        for (auto left = LONG; left > 0s; left -= 1s) sleep_for(1s), std::cerr << "heartbeat\n";
    }).detach();
}

// Deadlocks.

struct Account {
    std::recursive_mutex mutex;
    long balance = 1000;

    void pay(Account &other) {
        std::lock_guard mine(mutex);
        sleep_for(1ms);
        std::lock_guard theirs(other.mutex);
        balance--, other.balance++;
    }
};

void transfer_ring() {
    start_heartbeat();
    std::vector<Account> accounts(3);
    std::vector<std::jthread> tellers;
    for (int i = 0; i < 3; i++)
        tellers.emplace_back([&, i] {
            for (int round = 0; round < 1000; round++) accounts[i].pay(accounts[(i + 1) % 3]);
        });
}

void condition_destroyed_at_exit() {
    static std::mutex mutex;
    static std::condition_variable requests;
    std::thread([] {
        std::unique_lock lock(mutex);
        requests.wait(lock, [] { return false; });
    }).detach();
    sleep_for(100ms);
}

void task_awaits_task() {
    Pool pool(2);
    auto parent = [&] { sleep_for(50ms), pool.submit([] {}).get(); };
    auto first = pool.submit(parent), second = pool.submit(parent);
    first.get();
}

void close_without_notify() {
    Pool pool(4);
    pool.notifies_on_close = false;
    pool.submit([] {}).get();
    sleep_for(100ms);
}

void observer_subscribes() {
    Pool idle(2);
    std::mutex mutex;
    std::vector<std::function<void()>> observers;
    auto subscribe = [&](std::function<void()> observer) {
        std::lock_guard lock(mutex);
        observers.push_back(observer);
    };
    subscribe([&] { subscribe([] {}); });
    std::lock_guard lock(mutex);
    for (auto &observer : observers) observer();
}

int load_settings();

int settings() {
    static int value = load_settings();
    return value;
}

int load_settings() { return std::async(std::launch::async, settings).get(); }

void static_initialiser() { settings(); }

void shared_mutex_order() {
    start_heartbeat();
    std::shared_mutex routes;
    std::mutex peers;
    std::jthread reload([&] {
        std::lock_guard first(peers);
        sleep_for(200ms);
        std::unique_lock second(routes);
    });
    std::shared_lock first(routes);
    sleep_for(100ms);
    std::lock_guard second(peers);
}

void latch_one_short() {
    Pool pool(3);
    std::latch done(8);
    for (int shard = 0; shard < 8; shard++)
        pool.submit([&, shard] {
            if (shard == 5) throw std::runtime_error("bad shard");
            done.count_down();
        });
    done.wait();
}

void future_under_lock() {
    start_heartbeat();
    std::mutex cache;
    std::lock_guard lock(cache);
    std::async(std::launch::async, [&] { std::lock_guard inner(cache); }).get();
}

// Healthy waits.

void pool_reads_input() {
    Pool pool(4);
    for (std::string line; std::getline(std::cin, line);) pool.submit([line] { std::cout << line; });
}

std::atomic<int> received;

void atomic_until_signal() {
    Pool pool(2);
    std::signal(SIGINT, [](int number) { received = number, received.notify_all(); });
    received.wait(0);
}

void sigwait_thread() {
    sigset_t signals;
    sigemptyset(&signals), sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    Pool pool(3);
    pool.submit([&] { sigwaitinfo(&signals, nullptr); }).get();
}

void slow_static() {
    auto model = [] {
        static int value = std::system("sleep 100");
        return value;
    };
    std::jthread first(model), second(model), third(model);
}

void future_with_limit() {
    std::promise<void> reply;
    std::jthread([&] { reply.get_future().wait_for(LONG); }).join();
}

// A daemon that has nothing to do until a signal's default action ends it.
void pause_with_pool() {
    Pool pool(4);
    pause();
}

#define CASE(name) {#name, name}

int main(int, char **arguments) {
    const std::map<std::string, void (*)()> cases = {
        CASE(transfer_ring), CASE(condition_destroyed_at_exit), CASE(task_awaits_task), CASE(close_without_notify),
        CASE(observer_subscribes), CASE(static_initialiser), CASE(shared_mutex_order), CASE(latch_one_short),
        CASE(future_under_lock), CASE(pool_reads_input), CASE(atomic_until_signal), CASE(sigwait_thread),
        CASE(slow_static), CASE(future_with_limit), CASE(pause_with_pool),
    };
    std::cout << "ready" << std::endl;
    cases.at(arguments[1])();
}
