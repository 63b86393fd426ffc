"""Collects slowly computed samples in a list, until a timer says that the window has closed.

Weak point: the list grows without a bound of its own, as a leak does.
"""

import threading

closed = threading.Event()
threading.Timer(30, closed.set).start()
samples = []
print("ready", flush=True)
while not closed.is_set():
    samples.append(sum(range(400)))
print(len(samples))
