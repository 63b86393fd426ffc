"""Sizes a library's healthy runs, from short ones."""

import math
from pathlib import Path

from build import build, command
from fetch import Failure
from measure import Usage, measure
from recipes import SAMPLE_SIZE, Case, Library

# Four times the least that a run should last, since this is extrapolated and machines differ.
RUN_SECONDS = 60
TRIAL_SECONDS = 0.25
MOST_BYTES = 400 << 20


def runs(library: Library) -> list[Case]:
    """A run on a large input for each job, and a run of many samples for every other job."""
    tree = build(library, {})
    cases = []
    for position, job in enumerate(library.jobs):
        base = trial(library, tree, job, SAMPLE_SIZE, 1)
        cases.append(large(library, tree, job, base))
        if position % 2 == 0:
            cases.append(repeated(library, tree, job, base))
    return cases


def trial(library: Library, tree: Path, job: str, size: int, rounds: int) -> Usage:
    usage = measure(command(library, tree, job, size, rounds), RUN_SECONDS)
    if usage.status != 0:
        raise Failure(f"{job} fails at size {size} ({usage.status}): {usage.output[-600:]}")
    return usage


def large(library: Library, tree: Path, job: str, base: Usage) -> Case:
    size, before, usage = SAMPLE_SIZE, base, base
    while usage.seconds - base.seconds < TRIAL_SECONDS and usage.peak_bytes < MOST_BYTES / 2:
        factor = 4 if usage.seconds - base.seconds < TRIAL_SECONDS / 8 else 2
        size *= factor
        before, usage = usage, trial(library, tree, job, size, 1)
    seconds = usage.seconds - base.seconds
    power = math.log(seconds / max(before.seconds - base.seconds, seconds / factor**2), factor)
    # Noise makes linear work look a little steeper, and that would make the run too short.
    power = power if power > 1.5 else 1
    by_time = (RUN_SECONDS / seconds) ** (1 / power)
    scale = max(1, min(by_time, MOST_BYTES / max(usage.peak_bytes - base.peak_bytes, 1)))
    rounds = round(RUN_SECONDS / (seconds * scale**power))
    kind = "one large input" if rounds == 1 else "large inputs"
    return {"job": job, "kind": kind, "size": int(size * scale), "rounds": rounds}


def repeated(library: Library, tree: Path, job: str, base: Usage) -> Case:
    rounds, seconds = 1, 0.0
    while seconds < TRIAL_SECONDS:
        rounds *= 8 if seconds < TRIAL_SECONDS / 8 else 3
        seconds = trial(library, tree, job, SAMPLE_SIZE, rounds).seconds - base.seconds
    # Much of so short a trial is the work of a JIT compiler, and of the code that it has yet to compile.
    margin = 10 if library.language in ("java", "javascript") else 1
    rounds = int(rounds * margin * RUN_SECONDS / seconds)
    return {"job": job, "kind": "short calls", "size": SAMPLE_SIZE, "rounds": rounds}
