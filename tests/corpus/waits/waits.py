"""Deadlocks and healthy waits in Python. The argument names the function to run."""

import asyncio
import fcntl
import gc
import logging
import logging.handlers
import multiprocessing
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MOMENT, LONG = 0.1, 100
forking = multiprocessing.get_context("fork")


def start(work: Callable[..., object], *arguments: object, daemon: bool = False) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=daemon)
    thread.start()
    return thread


def start_logger() -> None:
    logging.handlers.QueueListener(queue.Queue(), logging.StreamHandler()).start()


def start_server() -> None:
    start(ThreadingHTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler).serve_forever, daemon=True)


# Deadlocks.


def put_in_finaliser() -> None:
    """Events are compared under the queue's mutex, which allocates, and so may start a collection."""
    events = queue.PriorityQueue()

    class Event:
        def __lt__(self, other: object) -> bool:
            self.rivals = {other}
            return False

    class Deferred:
        def __init__(self) -> None:
            self.itself = self

        def __del__(self) -> None:
            events.put(Event())

    start_logger()
    for count in range(100_000):
        gc.set_threshold(50 + count % 7)
        Deferred()
        events.put(Event())


def set_in_handler() -> None:
    stop = forking.Event()
    signal.signal(signal.SIGALRM, lambda *_: stop.set())
    for _ in range(1000):
        stop.clear()
        signal.setitimer(signal.ITIMER_REAL, 0.002)
        while not stop.is_set():
            pass


CLIENT = threading.Lock()


def use_client(seconds: float) -> None:
    with CLIENT:
        time.sleep(seconds)


def fork_while_locked() -> None:
    start(use_client, 5 * MOMENT)
    time.sleep(MOMENT)
    with ProcessPoolExecutor(2, forking) as pool:
        list(pool.map(use_client, [0, 0]))


def logging_order() -> None:
    start_server()
    state = threading.RLock()

    class Job:
        def __str__(self) -> str:
            with state:
                return "job"

    def advance() -> None:
        with state:
            time.sleep(2 * MOMENT)
            logging.warning("advanced")

    start(advance)
    time.sleep(MOMENT)
    logging.warning("running %s", Job())


def wait_before_read() -> None:
    child = subprocess.Popen(["seq", "100000"], stdout=subprocess.PIPE)
    child.wait()
    child.stdout.read()


def join_before_get() -> None:
    results = forking.Queue()
    worker = forking.Process(target=results.put, args=("x" * 1_000_000,))
    worker.start()
    worker.join()
    results.get()


def task_awaits_task() -> None:
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: pool.submit(pow, 5, 2).result()).result()


def task_done_dropped() -> None:
    jobs = queue.Queue()

    def work() -> None:
        for job in iter(jobs.get, None):
            if job % 7:
                jobs.task_done()

    for _ in range(3):
        start(work, daemon=True)
    for job in range(20):
        jobs.put(job)
    jobs.join()


def swapped_beside_server() -> None:
    start_server()
    orders, stock = threading.Lock(), threading.Lock()

    def update(first: threading.Lock, second: threading.Lock) -> None:
        with first:
            time.sleep(MOMENT)
            with second:
                pass

    for thread in [start(update, orders, stock), start(update, stock, orders)]:
        thread.join()


def result_on_own_loop() -> None:
    async def handle() -> None:
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0), asyncio.get_running_loop()).result()

    asyncio.run(handle())


def child_needs_file_lock() -> None:
    with open("build.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(["flock", "build.lock", "true"], check=True)


def release_dropped() -> None:
    start_logger()
    lock = threading.Lock()

    def parse(text: str) -> None:
        lock.acquire()
        int(text)
        lock.release()

    for text in ["1", "x", "2"]:
        start(parse, text).join()


# Healthy waits.


def event_until_signal() -> None:
    start_logger()
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    stop.wait()


def pools_without_work() -> None:
    with forking.Pool(2) as processes, ThreadPoolExecutor(2) as threads:
        processes.map(abs, range(9))
        list(threads.map(abs, range(9)))
        sys.stdin.readline()


def until_interrupt() -> None:
    """The usual way to keep a process, here for its children's sake, until Ctrl-C."""
    with ProcessPoolExecutor(2, forking) as pool:
        pool.submit(abs, 1).result()
        try:
            threading.Event().wait()
        except KeyboardInterrupt:
            pass


def alarm_ends_wait() -> None:
    def give_up(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(LONG)
    queue.Queue().get()


def timer_releases() -> None:
    with CLIENT:
        threading.Timer(LONG, CLIENT.release).start()
        CLIENT.acquire()


def slow_process_pool() -> None:
    with forking.Pool(3) as pool:
        pool.map(time.sleep, [LONG])


def manager_queue() -> None:
    with forking.Manager() as manager:
        results = manager.Queue()
        forking.Process(target=lambda: (time.sleep(LONG), results.put(1))).start()
        results.get()


def handler_feeds_worker() -> None:
    reloads = queue.SimpleQueue()
    signal.signal(signal.SIGHUP, lambda *_: reloads.put(1))
    start(reloads.get).join()


def asyncio_server() -> None:
    async def serve() -> None:
        await asyncio.to_thread(abs, 1)
        await (await asyncio.start_server(print, "127.0.0.1", 0)).serve_forever()

    asyncio.run(serve())


def timed_cycle() -> None:
    orders, stock = threading.RLock(), threading.RLock()

    def update(first: threading.Lock, second: threading.Lock, limit: int) -> None:
        with first:
            time.sleep(MOMENT)
            if second.acquire(timeout=limit):
                second.release()

    start(update, orders, stock, LONG)
    update(stock, orders, -1)


def full_pipe_with_limit() -> None:
    subprocess.Popen(["seq", "100000"], stdout=subprocess.PIPE).wait(LONG)


def children_in_turn() -> None:
    """The parent reads the second pipe once the first child, which is slow, has ended."""
    children = [
        subprocess.Popen(words.split(), stdout=subprocess.PIPE) for words in ["sleep 100", "seq 100000"]
    ]
    os.wait()
    for child in children:
        child.communicate()


if __name__ == "__main__":
    print("ready", flush=True)
    globals()[sys.argv[1]]()
