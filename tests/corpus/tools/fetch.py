"""Unpacks pinned packages into the cache, each through its registry's own client."""

import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from recipes import CACHE

DEBIAN_SOURCES = (
    "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]"
    " http://deb.debian.org/debian bookworm main\n"
)


class Failure(Exception):
    """A program failed, and this is what it said."""


def run(*words: str | Path, cwd: Path) -> None:
    done = subprocess.run(words, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode != 0:
        raise Failure(f"{words[0]} failed:\n{(done.stdout + done.stderr).decode(errors='replace')}")


def unpacked(packages: list[str], folder: Path) -> Path:
    """Returns the folder, once it holds these packages. Each is `REGISTRY:NAME=VERSION`."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            partial = Path(scratch, "partial")
            partial.mkdir()
            for package in packages:
                registry, pin = package.split(":", 1)
                REGISTRIES[registry](*pin.split("="), Path(tempfile.mkdtemp(dir=scratch)), partial)
            partial.rename(folder)
    return folder


def pypi(name: str, version: str, scratch: Path, into: Path) -> None:
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--target",
        into,
        f"{name}=={version}",
        cwd=scratch,
    )


def npm(name: str, version: str, scratch: Path, into: Path) -> None:
    run("npm", "pack", f"{name}@{version}", cwd=scratch)
    run("tar", "--no-same-owner", "-xf", *scratch.glob("*.tgz"), cwd=scratch)
    (scratch / "package").rename(into / name)


def crate(name: str, version: str, scratch: Path, into: Path) -> None:
    (scratch / "Cargo.toml").write_text(
        '[workspace]\n[package]\nname = "fetch"\nedition = "2021"\n[lib]\npath = "lib.rs"\n'
        f'[dependencies]\n{name} = {{ version = "={version}", default-features = false }}\n'
    )
    run("cargo", "vendor", "--respect-source-config", cwd=scratch)
    (scratch / "vendor" / name).rename(into / name)


def debian(name: str, version: str, scratch: Path, into: Path) -> None:
    run("apt-get", "download", f"{name}={version}", cwd=scratch)
    run("dpkg", "-x", *scratch.glob("*.deb"), into, cwd=scratch)


def debian_source(name: str, version: str, scratch: Path, into: Path) -> None:
    # Lists of its own leave the machine's apt as it is.
    apt = CACHE / "apt"
    settings = [f"Dir::Etc::SourceList={apt}/sources.list", "Dir::Etc::SourceParts=-"]
    settings += [f"Dir::State::Lists={apt}/lists", f"Dir::Cache={apt}"]
    apt_get = ["apt-get", *(f"-o{setting}" for setting in settings)]
    if not any(apt.glob("lists/*Sources*")):
        (apt / "lists/partial").mkdir(parents=True, exist_ok=True)
        (apt / "sources.list").write_text(DEBIAN_SOURCES)
        run(*apt_get, "update", cwd=scratch)
    run(*apt_get, "source", "--only-source", f"{name}={version}", cwd=scratch)
    shutil.move(next(path for path in scratch.iterdir() if path.is_dir()), into / name)


REGISTRIES = {"pypi": pypi, "npm": npm, "crate": crate, "debian": debian, "debian-source": debian_source}


def words() -> Path:
    """A file of 1 MB of made-up words, some far more common than others, and the same every time."""
    file = CACHE / "words.txt"
    if not file.exists():
        draw = random.Random(1)
        syllables = [first + second for first in "bcdghjklmnprstwxz" for second in ("a", "e", "i", "ou", "h")]
        vocabulary = ["".join(draw.choices(syllables, k=draw.randint(1, 4))) for _ in range(5000)]
        chosen = draw.choices(vocabulary, [1 / rank for rank in range(1, 5001)], k=250_000)
        lines = (" ".join(chosen[start : start + 10]) for start in range(0, len(chosen), 10))
        CACHE.mkdir(parents=True, exist_ok=True)
        file.write_text("\n".join(lines)[: 1 << 20])
    return file
