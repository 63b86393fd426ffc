#!/usr/bin/env bash
# Sourced by each healthy case's setup and run, with their argument. It enters the case's own folder under DIR.
set -eu
d=${1:?usage: $0 DIR}/$(basename "$(cd "$(dirname "$0")" && pwd)")
mkdir -p "$d"
cd "$d"
PATH=$PWD/root/usr/bin:$PWD/root/usr/sbin:$PWD/root/bin:$PATH
export LD_LIBRARY_PATH=$PWD/root/usr/lib/x86_64-linux-gnu
if [ "$(basename "$0")" = setup ]; then
    [ ! -e .ready ] || exit 0
    trap '[ $? != 0 ] || touch .ready' EXIT
else
    [ -e .ready ] || { echo "run setup first" >&2; exit 2; }
fi

# Installing a server's package would start the server.
unpack() {
    apt-get -qq download "$@" 2>/dev/null || { echo "cannot download $*; try apt-get update" >&2; exit 1; }
    for package in ./*.deb; do dpkg -x "$package" root; done
}

# About 13 MB of words, the same every time.
write_text() {
    python3 - >text <<'PY'
import random
r = random.Random(1)
words = ["".join(r.choices("abcdefghijklmnop", k=r.randint(2, 9))) for _ in range(40000)]
for _ in range(200000):
    print(*r.choices(words, k=10))
PY
}
