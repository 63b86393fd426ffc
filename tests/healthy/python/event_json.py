"""Measures JSON round trips until a timer sets an event.

Weak point: the flag is one comparison among thousands, and a counter rises without a bound.
"""

import json
import threading

stop = threading.Event()
threading.Timer(30, stop.set).start()
order = {"id": 7, "items": ["tea", "milk"], "paid": True}
trips = 0
print("ready", flush=True)
while not stop.is_set():
    assert json.loads(json.dumps(order)) == order
    trips += 1
print(trips)
