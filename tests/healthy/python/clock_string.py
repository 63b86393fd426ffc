"""Waits for an appointed time of day, by comparing formatted times.

Weak point: the deadline is a string, which a leaping clock can pass without ever matching.
"""

import time
from datetime import datetime, timedelta

appointed = (datetime.now() + timedelta(seconds=30)).strftime("%H:%M:%S")
began = time.monotonic()
waited = 0.0
print("ready", flush=True)
while datetime.now().strftime("%H:%M:%S") != appointed:
    waited = time.monotonic() - began
print(waited)
