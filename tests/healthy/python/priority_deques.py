"""Serves three deques in order of priority under one lock. A job arrives every second.

Weak point: the empty round raises and catches exceptions, and counts its misses.
"""

import threading
import time
from collections import Counter, deque

lock = threading.Lock()
queues: dict[str, deque[int]] = {"high": deque(), "normal": deque(), "low": deque()}


def produce() -> None:
    for job in range(30):
        time.sleep(1)
        queues["low" if job % 2 else "high"].append(job)


threading.Thread(target=produce).start()
misses: Counter[str] = Counter()
served = []
print("ready", flush=True)
while len(served) < 30:
    for name, queue in queues.items():
        try:
            with lock:
                served.append(queue.popleft())
        except IndexError:
            misses[name] += 1
print(misses)
