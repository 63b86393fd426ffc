"""Builds a library with its driver: as it is, with one mutation, or with probes."""

import hashlib
import os
import shutil
import sys
from pathlib import Path

from fetch import run, unpacked, words
from recipes import CACHE, CORPUS, Case, Library

DRIVERS = {
    "c": "driver.c",
    "cpp": "driver.cpp",
    "go": "driver.go",
    "java": "Driver.java",
    "javascript": "driver.js",
    "php": "driver.php",
    "python": "driver.py",
    "ruby": "driver.rb",
    "rust": "driver.rs",
}
# A runtime with a limit of its own gets half of this, so that it fails in its usual way.
MEMORY_BYTES = 4 << 30
QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


def sources(library: Library) -> Path:
    return unpacked(library.packages, library.cache / "packages") / library.root


def mutated(library: Library, mutant: Case) -> dict[str, bytes]:
    lines = (sources(library) / mutant["file"]).read_bytes().split(b"\n")
    line, start = lines[mutant["line"] - 1], mutant["column"] - 1
    lines[mutant["line"] - 1] = line[:start] + mutant["put"].encode() + line[start + mutant["length"] :]
    return {mutant["file"]: b"\n".join(lines)}


def build(library: Library, changes: dict[str, bytes], probed: bool = False) -> Path:
    """Returns a folder with the library, these files changed, ready to run. Its name is a hash of its recipe."""
    harness = CORPUS / ("c" if library.language == "cpp" else library.language) / "harness"
    own = [library.folder / DRIVERS[library.language], *harness.iterdir(), *(CORPUS / "samples").iterdir()]
    files = {path.name: path.read_bytes() for path in sorted(own) if path.is_file()} | changes
    tree = library.cache / digest(library.packages, library.flags, files)
    if not (tree / ".ready").exists():
        shutil.rmtree(tree, ignore_errors=True)
        shutil.copytree(sources(library), tree, symlinks=True, copy_function=os.link)
        os.link(words(), tree / "sample.txt")
        for name, text in files.items():
            # It may be a link to the original.
            (tree / name).unlink(missing_ok=True)
            (tree / name).write_bytes(text)
        try:
            if compiler := COMPILERS.get(library.language):
                compiler(library, tree, changes, probed)
        except BaseException:
            shutil.rmtree(tree)
            raise
        (tree / ".ready").touch()
    return tree


def digest(*things: object) -> str:
    return hashlib.sha256(repr(things).encode()).hexdigest()[:12]


def compile_c(library: Library, tree: Path, changes: dict[str, bytes], probed: bool) -> None:
    compiler = "gcc" if library.language == "c" else "g++"
    driver = DRIVERS[library.language]
    units = [
        str(path.relative_to(tree)) for pattern in library.sources for path in sorted(tree.glob(pattern))
    ]
    units.append(driver)
    headers = {name: text for name, text in changes.items() if name not in units}
    objects = []
    for unit in units:
        flags = ["-O0", "-include", "probe.h"] if probed and (headers or unit in changes) else ["-O2", "-g"]
        flags += ["-w", "-I.", *library.flags]
        texts = [(tree / name).read_bytes() for name in [unit] + ["harness.h"] * (unit == driver)]
        objects.append(library.cache / f"{digest(library.packages, flags, headers, texts)}.o")
        if not objects[-1].exists():
            run(compiler, *flags, "-c", unit, "-o", "unit.o", cwd=tree)
            (tree / "unit.o").rename(objects[-1])
    run(compiler, *objects, *["probe.c"] * probed, "-lm", "-o", "driver", cwd=tree)


def compile_go(library: Library, tree: Path, changes: dict[str, bytes], probed: bool) -> None:
    (tree / "src/probe").mkdir()
    (tree / "probe.go").rename(tree / "src/probe/probe.go")
    settings = ["GO111MODULE=off", f"GOPATH={tree}", f"GOCACHE={CACHE}/go-build"]
    # Without -e, the compiler stops at its tenth error.
    flags = ["-trimpath", "-gcflags=-e"] if probed else ["-trimpath"]
    run("env", *settings, "go", "build", *flags, "-o", "driver", "driver.go", "harness.go", cwd=tree)


def compile_java(library: Library, tree: Path, changes: dict[str, bytes], probed: bool) -> None:
    javac = ["javac", *(f"-J{flag}" for flag in QUICK_JVM), "-g", "-nowarn", "-encoding", "UTF-8"]
    if changes:
        shutil.copytree(build(library, {}) / "classes", tree / "classes")
        run(*javac, "-cp", "classes", "-d", "classes", *changes, *["Probe.java"] * probed, cwd=tree)
    else:
        run(*javac, "-sourcepath", ".", "-d", "classes", "Driver.java", cwd=tree)


def compile_rust(library: Library, tree: Path, changes: dict[str, bytes], probed: bool) -> None:
    rustc = ["rustc", "--cap-lints=allow", "--error-format=short", "-L."]
    if probed:
        run(*rustc, "--edition=2021", "--crate-type=rlib", "probe.rs", cwd=tree)
        rustc += ["--extern=probe", "-Cdebug-assertions=off"]
    else:
        rustc += ["-Copt-level=2", "-Cdebuginfo=1"]
    run(*rustc, *library.flags, "--crate-type=rlib", f"--crate-name={library.name}", "src/lib.rs", cwd=tree)
    run(*rustc, "--edition=2024", f"--extern={library.name}", "driver.rs", cwd=tree)


COMPILERS = {"c": compile_c, "cpp": compile_c, "go": compile_go, "java": compile_java, "rust": compile_rust}


def command(
    library: Library, tree: Path, job: str, size: int, rounds: int, probed: bool = False
) -> list[str]:
    """The words that become the driver's process, with its memory bounded."""
    heap = MEMORY_BYTES >> 21
    program = {
        "java": ["java", f"-Xmx{heap}m", "-Xmn32m", *QUICK_JVM * probed, "-cp", "classes", "Driver"],
        "javascript": ["node", f"--max-old-space-size={heap}", *["-r", "./probe.js"] * probed, "driver.js"],
        "php": ["php", f"-dmemory_limit={heap}M", *["-dauto_prepend_file=probe.php"] * probed, "driver.php"],
        "python": [sys.executable, "-S", "probe.py" if probed else "driver.py"],
        "ruby": ["ruby", "-I.", *["-rprobe"] * probed, "driver.rb"],
    }.get(library.language, ["./driver"])
    return bounded(tree, [*program, job, str(size), str(rounds)])


def bounded(folder: Path, program: list[str]) -> list[str]:
    return ["prlimit", f"--data={MEMORY_BYTES}", "--core=0", "env", "-C", str(folder), *program]
