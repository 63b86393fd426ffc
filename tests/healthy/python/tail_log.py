"""Follows a log file without napping, until a job has appended its last line.

Weak point: the read meets end of file, and nobody has the file open for writing in between.
"""

import subprocess
import tempfile
from pathlib import Path

with tempfile.TemporaryDirectory(dir=".") as folder:
    path = Path(folder, "job.log")
    path.touch()
    script = 'for word in one two finished; do sleep 10; echo $word >>"$0"; done'
    with subprocess.Popen(["sh", "-c", script, path]), path.open() as log:
        print("ready", flush=True)
        while log.readline() != "finished\n":
            pass
