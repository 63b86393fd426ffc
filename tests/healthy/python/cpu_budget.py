"""Spends 25 seconds of CPU time on sorting, and consults os.times once in 20,000 rounds.

Weak point: a short trace never sees the clock being read.
"""

import itertools
import os

names = ["pear", "fig", "apple", "plum", "cherry"]
budget = os.times().user + 25
print("ready", flush=True)
for rounds in itertools.count(1):
    sorted(names, key=len)
    if rounds % 20_000 == 0 and os.times().user > budget:
        break
print(rounds)
