"""Runs a program for a given CPU time, and says what it used."""

import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


@dataclass
class Usage:
    # None if it was still running at the limit.
    status: int | None
    seconds: float
    peak_bytes: int
    # These two are of the second half of the limit.
    grown_bytes: int
    printed_bytes: int
    output: str


def measure(command: list[str], limit: float, **variables: int) -> Usage:
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
        halfway, latest, was_killed, pause = None, (0, 0), False, 0.005
        while not (waited := os.wait4(child.pid, 0 if was_killed else os.WNOHANG))[0]:
            fields = Path(f"/proc/{child.pid}/stat").read_text().rpartition(") ")[2].split()
            seconds = (int(fields[11]) + int(fields[12])) / TICKS_PER_SECOND
            latest = (int(fields[21]) * PAGE_BYTES, os.fstat(output.fileno()).st_size)
            if seconds >= limit / 2:
                halfway = halfway or latest
            if was_killed := seconds >= limit:
                os.kill(child.pid, 9)
            time.sleep(pause := min(pause * 1.5, 0.05))
        _, status, used = waited
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(max(0, output.tell() - 100_000))
        grown, printed = (now - then for now, then in zip(latest, halfway or latest))
        return Usage(
            None if was_killed else child.returncode,
            used.ru_utime + used.ru_stime,
            used.ru_maxrss << 10,
            grown,
            printed,
            output.read().decode(errors="replace"),
        )
