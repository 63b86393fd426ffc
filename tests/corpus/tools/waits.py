"""Lists and builds the deadlocks and the idle programs in tests/corpus/waits."""

import shutil
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

from build import QUICK_JVM, digest
from fetch import run, unpacked
from recipes import CACHE, CORPUS, Case

WAITS = CORPUS / "waits"
SOURCES = {"c": "waits.c", "cpp": "waits.cpp", "go": "waits.go", "java": "Waits.java", "rust": "waits.rs"}
NATIVE = ["-O2", "-g", "-pthread", "-Wall", "-Wextra", "-Werror", "-o", "waits"]
COMPILERS = {
    "c": ["gcc", *NATIVE],
    "cpp": ["g++", "-std=c++20", *NATIVE],
    "go": ["env", f"GOCACHE={CACHE}/go-build", "go", "build", "-o", "waits"],
    "java": ["javac", *(f"-J{flag}" for flag in QUICK_JVM), "-g", "-d", "."],
    "rust": ["rustc", "--edition=2024", "-Copt-level=2", "-Cdebuginfo=1", "-Dwarnings"],
}
# Cases that run at once must not share their files and locks. Some servers' workers are another user.
IN_EMPTY_FOLDER = 'cd "$(mktemp -d -p .)" && chmod 755 . && exec "$@"'


def cases() -> Iterator[Case]:
    recipes = tomllib.loads((WAITS / "cases.toml").read_text())
    for language, lists in recipes["language"].items():
        for side in ("deadlocks", "idle"):
            yield from labelled(lists[side], language, side, lists.get("packages", []))
    yield from labelled(recipes["program"], "programs", "idle", [])


def labelled(entries: list[Case], language: str, side: str, packages: list[str]) -> Iterator[Case]:
    for position, entry in enumerate(entries):
        yield (
            {"packages": packages}
            | entry
            | {
                "name": f"waits/{language}/{entry['name']}",
                "language": language,
                "part": "development" if position % 3 == 2 else "held-out",
                "deadlocks": side == "deadlocks",
                "says_ready": True,
            }
        )


def command(case: Case) -> list[str]:
    """Builds the case if that is still to do, and returns the words that start it."""
    root = unpacked(case["packages"], CACHE / "waits" / digest(case["packages"]))
    words = (
        script(case, root)
        if "command" in case
        else [*program(case["language"], root), Path(case["name"]).name]
    )
    return ["sh", "-c", IN_EMPTY_FOLDER, "sh", *words]


def script(case: Case, root: Path) -> list[str]:
    lines = [
        "set -e",
        f'PATH="{root}/usr/bin:{root}/usr/sbin:/usr/lib/postgresql/15/bin:$PATH:/usr/sbin"',
        f'export PYTHONPATH="{root}" LD_LIBRARY_PATH="{root}/usr/lib/x86_64-linux-gnu"',
        f'. "{WAITS}/servers.sh"',
        case["command"],
        # The case ends with the first of its programs, so that one which failed is not judged.
        "echo ready; wait -n",
    ]
    return ["bash", "-c", "\n".join(lines)]


def program(language: str, root: Path) -> list[str]:
    if language == "python":
        return [sys.executable, "-B", str(WAITS / "waits.py")]
    source = WAITS / SOURCES[language]
    tree = CACHE / "waits" / digest(root, COMPILERS[language], source.read_bytes())
    class_path = ["-cp", f"{tree}:{root}/usr/share/java/*"] if language == "java" else []
    if not (tree / ".ready").exists():
        shutil.rmtree(tree, ignore_errors=True)
        tree.mkdir()
        run(*COMPILERS[language], *class_path, source, cwd=tree)
        (tree / ".ready").touch()
    return ["java", "-Xmx256m", *class_path, "Waits"] if language == "java" else [str(tree / "waits")]
