"""Finds a library's mutants that hang on its driver's sample inputs, and labels them."""

import re
import shutil
from collections import Counter
from pathlib import Path

import sites
from build import DRIVERS, build, command, digest, mutated, sources
from fetch import Failure
from measure import Usage, measure
from probes import probed
from recipes import SAMPLE_SIZE, Case, Library
from sites import Site

MOST_MUTANTS = 12
# More would be much the same hang again.
MOST_PER_LOOP = 4
MOST_TRIES = 120
# A job's steps are the first of these that is four times the probes that its sample passes. A mutant that
# uses them all is a candidate.
STEPS = (20_000, 80_000, 400_000, 2_000_000)
OUT_OF_STEPS = 77
# A candidate, built on its own, has to run for this much more CPU time than the original.
CONFIRM_SECONDS = 0.6
# One that takes more memory in that time would die before it could be checked.
MOST_BYTES = 500 << 20
GROWING_BYTES = 12 << 20


class Search:
    def __init__(self, library: Library) -> None:
        self.library = library
        root, self.driver = sources(library), DRIVERS[library.language]
        files = sorted(
            path for pattern in library.mutate for path in root.glob(pattern) if not path.is_symlink()
        )
        self.texts = {str(path.relative_to(root)): path.read_bytes() for path in files}
        self.texts[self.driver] = (library.folder / self.driver).read_bytes()
        found = (
            site for file, text in self.texts.items() for site in sites.find(library.language, file, text)
        )
        self.sites = dict(
            enumerate(site for site in found if site.file != self.driver or site.operator == "loop")
        )
        self.steps: dict[str, int] = {}
        self.tree = self.build_with_probes()

    def build_with_probes(self) -> Path:
        """Gives up the sites that the compiler refuses, until the rest compile."""
        while True:
            changes = {
                file: probed(
                    self.library.language, text, {n: s for n, s in self.sites.items() if s.file == file}
                )
                for file, text in self.texts.items()
            }
            try:
                return build(self.library, changes, probed=True)
            except Failure as failure:
                errors = re.findall(r"(?m)^\S*?([\w.-]+):(\d+):(?!.*(?:note|warning|required))", str(failure))
                refused = {number for file, line in set(errors) for number in self.to_blame(file, int(line))}
                if not refused:
                    raise
                self.sites = {number: site for number, site in self.sites.items() if number not in refused}

    def to_blame(self, file: str, line: int) -> list[int]:
        near = {
            number: site
            for number, site in self.sites.items()
            if Path(site.file).name == file
            and site.function.start_point[0] < line <= site.function.end_point[0] + 1
        }
        on_line = [number for number, site in near.items() if site.line == line]
        of_flow = [
            number for number, site in near.items() if site.operator in ("drop-exit", "drop-assignment")
        ]
        return on_line or of_flow or list(near)

    def trace(self, job: str, mutant: int, first_step: int, last_step: int) -> tuple[Usage, list[int]]:
        """The probes that it passes between these steps, in the order in which it first does."""
        words = command(self.library, self.tree, job, SAMPLE_SIZE, 1, probed=True)
        usage = measure(words, 3, PROBE_MUTANT=mutant, PROBE_FIRST=first_step, PROBE_LAST=last_step)
        return usage, [int(number) for number in re.findall(r"probe (\d+)", usage.output)]

    def candidates(self) -> list[tuple[int, str]]:
        """Each mutation that a sample reaches, with that job: those in loops first, and else in no order."""
        jobs: dict[int, str] = {}
        for job in self.library.jobs:
            for self.steps[job] in STEPS:
                usage, passed = self.trace(job, -1, 0, self.steps[job] // 4)
                if usage.status != OUT_OF_STEPS:
                    break
            if usage.status != 0:
                raise Failure(
                    f"{job} fails on its sample with probes ({usage.status}): {usage.output[-600:]}"
                )
            jobs = {probe // 2: job for probe in passed if self.sites[probe // 2].operator != "loop"} | jobs
        return sorted(jobs.items(), key=lambda pair: (not self.sites[pair[0]].is_in_loop, digest(pair[0])))

    def endless_loop(self, number: int, job: str) -> tuple[Site, bool] | None:
        """The loop that goes on making passes and is never entered anew, and whether others run inside it."""
        usage, passed = self.trace(job, 2 * number, self.steps[job] // 2, self.steps[job])
        loops = [probe for probe in passed if probe % 2]
        held = [probe for probe in loops if probe - 1 not in passed]
        if usage.status != OUT_OF_STEPS or len(held) != 1:
            return None
        return self.sites[held[0] // 2], len(loops) > 1

    def mutants(self) -> list[Case]:
        original = build(self.library, {})
        start_up = measure(command(self.library, original, self.library.jobs[0], SAMPLE_SIZE, 1), 10).seconds
        kept: list[Case] = []
        per_loop: Counter[Site] = Counter()
        for number, job in self.candidates()[:MOST_TRIES]:
            site = self.sites[number]
            if any((case["file"], case["line"]) == (site.file, site.line) for case in kept):
                continue
            loop, is_nested = self.endless_loop(number, job) or (None, False)
            if loop is None or per_loop[loop] >= MOST_PER_LOOP:
                continue
            case = recipe(site, job, loop)
            if usage := self.confirm(case, start_up + CONFIRM_SECONDS):
                kept.append(case | {"kind": kind(usage, is_nested)})
                per_loop[loop] += 1
            if len(kept) == MOST_MUTANTS:
                break
        shutil.rmtree(self.tree)
        return sorted(kept, key=lambda case: (case["file"], case["line"]))

    def confirm(self, case: Case, seconds: float) -> Usage | None:
        try:
            tree = build(self.library, mutated(self.library, case))
        except Failure:
            return None
        usage = measure(command(self.library, tree, case["job"], SAMPLE_SIZE, 1), seconds)
        if usage.status is None and usage.peak_bytes < MOST_BYTES:
            return usage
        shutil.rmtree(tree)
        return None


def recipe(site: Site, job: str, loop: Site) -> Case:
    function = loop.function
    return {
        "file": site.file,
        "line": site.line,
        "column": site.span.start_point[1] + 1,
        "length": site.span.end_byte - site.span.start_byte,
        "operator": site.operator,
        "put": site.put,
        "job": job,
        "holder": {
            "function": sites.name_of(function),
            "file": Path(loop.file).name,
            "lines": [function.start_point[0] + 1, function.end_point[0] + 1],
            "loop": loop.line,
        },
    }


def kind(usage: Usage, is_nested: bool) -> str:
    if usage.printed_bytes:
        return "printing"
    if usage.grown_bytes > GROWING_BYTES:
        return "growing"
    return "nested" if is_nested else "plain"
