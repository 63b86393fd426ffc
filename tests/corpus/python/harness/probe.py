"""Runs the driver with the function that tools/probes.py calls."""

import builtins
import os

MUTANT, FIRST, LAST = (int(os.environ[f"PROBE_{name}"]) for name in ("MUTANT", "FIRST", "LAST"))
seen: set[int] = set()
steps = 0


def probe(number: int) -> bool:
    global steps
    steps += 1
    if steps > FIRST and number not in seen:
        seen.add(number)
        os.write(2, b"probe %d\n" % number)
    if steps == LAST:
        os._exit(77)
    return number == MUTANT


builtins.corpus_probe = probe
__import__("driver")
