"""Lists and builds the corpus's cases for `cargo xtask bench corpus`, and finds new ones."""

import argparse
import fcntl
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import calibrate
import waits
from build import bounded, build, command, mutated
from fetch import Failure, run, unpacked, words
from measure import measure
from recipes import CACHE, CORPUS, SAMPLE_SIZE, Case, Library, everyday_programs, libraries

PARSERS = [
    "pypi:tree-sitter=0.27.0",
    "pypi:tree-sitter-c=0.24.2",
    "pypi:tree-sitter-cpp=0.23.4",
    "pypi:tree-sitter-go=0.25.0",
    "pypi:tree-sitter-java=0.23.5",
    "pypi:tree-sitter-javascript=0.25.0",
    "pypi:tree-sitter-php=0.25.2",
    "pypi:tree-sitter-python=0.25.0",
    "pypi:tree-sitter-ruby=0.23.1",
    "pypi:tree-sitter-rust=0.24.2",
]
COPIES = 'copies() { yes words.txt | head -n "$1" | xargs cat; }\n'
HANGS = CORPUS.parent / "hangs"

Prepare = Callable[[], list[str]]


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Benchmarks may share the cache."""
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def prepare_driver(library: Library, case: Case) -> list[str]:
    with locked(library.cache):
        tree = build(library, mutated(library, case) if "operator" in case else {})
    return command(library, tree, case["job"], case.get("size", SAMPLE_SIZE), case.get("rounds", 1))


def prepare_everyday(program: Case) -> list[str]:
    return bounded(words().parent, ["bash", "-c", COPIES + program["command"]])


def prepare_wait(case: Case) -> list[str]:
    with locked(CACHE / "waits"):
        return waits.command(case)


def prepare_written(path: Path) -> list[str]:
    """Of a folder or a small program in tests/hangs."""
    cache = CACHE / "hangs"
    with locked(cache):
        if path.is_dir():
            run(path / "setup", cache, cwd=cache)
            return [str(path / "run"), str(cache)]
        if path.suffix == ".c":
            run("gcc", "-O2", "-g", "-w", "-pthread", path, "-lm", "-o", path.stem, cwd=cache)
            return [str(cache / path.stem)]
    return [sys.executable if path.suffix == ".py" else "node", str(path)]


def cases() -> Iterator[tuple[Case, Prepare]]:
    """Each case's labels, and a function that builds it and returns its command. A hang has a `holder`."""
    for library in libraries():
        shared = {"language": library.language, "part": library.part, "says_ready": True}
        for case in library.read("mutants"):
            name = f"{library}/{Path(case['file']).stem}-{case['line']}-{case['operator']}"
            yield case | shared | {"name": name}, partial(prepare_driver, library, case)
        for case in library.read("runs"):
            name = f"{library}/{case['job']}-{'short' if case['kind'] == 'short calls' else 'large'}"
            yield case | shared | {"name": name}, partial(prepare_driver, library, case)
    for program in everyday_programs():
        labels = {"name": f"everyday/{program['name']}", "language": "everyday"}
        yield program | labels, partial(prepare_everyday, program)
    for case in waits.cases():
        yield case, partial(prepare_wait, case)
    for line in (HANGS / "cases.jsonl").read_text().splitlines():
        case = json.loads(line)
        yield case | {"part": "development"}, partial(prepare_written, HANGS / case["name"])


def regenerate(library: Library, group: str) -> None:
    if group == "mutants":
        sys.path.append(str(unpacked(PARSERS, CACHE / "parsers")))
        from search import Search

        found = Search(library).mutants()
    else:
        found = calibrate.runs(library)
    library.write(group, found)
    print(f"{library}: {len(found)} {group}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("list", help="print every case's labels, as JSON")
    actions.add_parser("prepare", help="build a case, and print its command as JSON").add_argument("name")
    for group in ("mutants", "runs"):
        action = actions.add_parser(group, help=f"write {group}.jsonl anew for these libraries")
        action.add_argument("libraries", nargs="+", metavar="LANGUAGE/LIBRARY")
    verify = actions.add_parser("verify", help="name the libraries' cases that end within this much CPU time")
    verify.add_argument("seconds", type=float)
    verify.add_argument("names", nargs="*", default=[""], help="only those whose name contains one of these")
    options = parser.parse_args()

    if options.action == "list":
        print(json.dumps([case for case, _ in cases()]))
    elif options.action == "prepare":
        print(json.dumps({case["name"]: prepare for case, prepare in cases()}[options.name]()))
    elif options.action == "verify":
        for case, prepare in cases():
            if "job" in case and any(name in case["name"] for name in options.names):
                usage = measure(prepare(), options.seconds)
                if usage.status is not None:
                    print(f"{case['name']} ends with {usage.status} after {usage.seconds:.1f} s", flush=True)
    else:
        by_name = {str(library): library for library in libraries()}
        for name in options.libraries:
            regenerate(by_name[name], options.action)


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(str(failure))
