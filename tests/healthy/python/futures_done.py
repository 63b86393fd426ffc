"""Counts the finished futures of a pool again and again, until all are done.

Weak point: each pass takes locks and runs an inner loop, so it is not a short test of a flag.
"""

import time
from concurrent.futures import ThreadPoolExecutor

with ThreadPoolExecutor(2) as pool:
    futures = [pool.submit(time.sleep, 6) for _ in range(10)]
    print("ready", flush=True)
    while sum(future.done() for future in futures) < len(futures):
        pass
