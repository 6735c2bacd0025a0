"""Finding Python 3.6, the oldest that the probe supports. Run as a script, it prints the path or exits 1."""

import os
import shutil
import subprocess
import sys
from pathlib import Path


def find_python36():
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    candidates = [
        Path(sys.prefix, "python36/bin/python3.6"),
        *pyenv.glob("versions/3.6*/bin/python3.6"),
        shutil.which("python3.6"),
    ]
    for python in candidates:
        # A pyenv shim is on PATH whether or not it runs.
        if python and os.access(python, os.X_OK) and _runs(python):
            return Path(python)
    return None


def _runs(python):
    return subprocess.run([python, "-V"], capture_output=True).stdout.startswith(b"Python 3.6.")


if __name__ == "__main__":
    print(find_python36() or sys.exit(1))
