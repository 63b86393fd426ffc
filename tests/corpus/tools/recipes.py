"""The recipes in tests/corpus, and the rule that splits them into two parts."""

import json
import os
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

CORPUS = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("LOOPMON_CORPUS", CORPUS.parent.parent / "target/corpus")).resolve()
PARTS = ("development", "held-out")
# Each job's sample input has this size.
SAMPLE_SIZE = 2

Case = dict[str, Any]


def part_at(position: int) -> str:
    """The entries of a list go to the two parts in turn, so one that is added at its end moves no other."""
    return PARTS[position % 2]


@dataclass
class Library:
    language: str
    part: str
    name: str
    packages: list[str]
    # Patterns of the files that may be mutated, below `root`.
    mutate: list[str]
    # The driver's functions.
    jobs: list[str]
    # The folder of the unpacked packages that holds the sources.
    root: str = "."
    sources: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.language}/{self.name}"

    @property
    def folder(self) -> Path:
        return CORPUS / str(self)

    @property
    def cache(self) -> Path:
        return CACHE / str(self)

    def read(self, group: str) -> list[Case]:
        """Its `mutants` or its `runs`."""
        file = self.folder / f"{group}.jsonl"
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    def write(self, group: str, cases: list[Case]) -> None:
        (self.folder / f"{group}.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))


def libraries() -> list[Library]:
    return [
        Library(file.parent.name, part_at(position), **entry)
        for file in sorted(CORPUS.glob("*/libraries.toml"))
        for position, entry in enumerate(tomllib.loads(file.read_text())["library"])
    ]


def everyday_programs() -> list[Case]:
    entries = tomllib.loads((CORPUS / "everyday.toml").read_text())["program"]
    return [entry | {"part": part_at(position)} for position, entry in enumerate(entries)]
