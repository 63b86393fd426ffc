"""Adds up the progress that another process writes to a shared array, until it is complete.

Weak point: an interpreted loop that reads shared memory counts as waiting only if it is very short.
"""

import ctypes
import multiprocessing
import time


def work(progress: ctypes.Array) -> None:
    for part in range(len(progress)):
        time.sleep(1)
        progress[part] = 100


if __name__ == "__main__":
    parts = multiprocessing.RawArray("i", 30)
    multiprocessing.Process(target=work, args=(parts,)).start()
    print("ready", flush=True)
    while sum(percent for percent in parts) < 3000:
        pass
