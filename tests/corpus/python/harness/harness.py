"""Runs a driver's job: `driver.py JOB SIZE ROUNDS`."""

import sys
from collections.abc import Callable


def sample(extension: str, copies: int) -> str:
    with open(f"sample.{extension}", encoding="utf-8") as file:
        return file.read() * copies


def words(start: int, length: int) -> str:
    return sample("txt", 1 + ((start + length) >> 20))[start : start + length]


def run(*jobs: Callable[[int], object]) -> None:
    job = next(job for job in jobs if job.__name__ == sys.argv[1])
    print("ready", flush=True)
    for _ in range(int(sys.argv[3])):
        job(int(sys.argv[2]))
