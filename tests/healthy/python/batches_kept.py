"""Loads twelve batches of 16 MB, trains on each for a long time, and keeps them all.

Weak point: memory grows in an outer loop, and the inner one counts down in C.
"""

from itertools import repeat


def train(weight: float) -> float:
    for _ in repeat(None, 60_000_000):
        weight = weight * 0.5 + 1.0
    return weight


history = []
print("ready", flush=True)
for name in "abcdefghijkl":
    history.append((name.encode() * (16 << 20), train(0.0)))
print(len(history))
