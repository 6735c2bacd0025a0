"""A private folder for sockets, and a guard that clears up even after gpuctl is killed."""

import asyncio
import itertools
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

from gpuctl.model.errors import GpuctlError
from gpuctl.transport.child import GRACE_S

_LONGEST_PARENT = 48  # A socket's whole path must fit in 104 bytes, and ssh adds 17 to a control path.

# Its input ends when gpuctl does, however that happens. `ssh -N` would never notice.
_GUARD = """
read -r _
cd "$0" || exit
for file in *.pid; do [ -e "$file" ] && kill "${file%.pid}"; done
rm -rf "$0"
"""


class PrivateFolder:
    def __init__(self) -> None:
        self._numbers = itertools.count()
        parent = tempfile.gettempdir()
        # ssh would read `%` and `:` in a socket's path as syntax.
        if len(os.fsencode(parent)) > _LONGEST_PARENT or not re.fullmatch(r"[\w./-]+", parent):
            parent = "/tmp"
        try:
            self._path = Path(tempfile.mkdtemp(prefix="gpuctl-", dir=parent))
            self._guard = subprocess.Popen(
                ["/bin/sh", "-c", _GUARD, str(self._path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            raise GpuctlError(f"Cannot make a folder for SSH's sockets: {error}", "Check TMPDIR.") from None

    def new_socket(self) -> Path:
        return self._path / f"{next(self._numbers)}.sock"

    def end_with_us(self, pid: int) -> Path:
        """Remove the file that this returns before the process is reaped and its id is free again."""
        file = self._path / f"{pid}.pid"
        file.touch()
        return file

    async def close(self) -> None:
        assert self._guard.stdin
        self._guard.stdin.close()
        await reap(self._guard)


async def reap(process: "subprocess.Popen[bytes]") -> None:
    """Wait for a process that has been told to end, and kill it if it lingers."""
    deadline = time.monotonic() + GRACE_S
    while process.poll() is None:
        if time.monotonic() > deadline:
            process.kill()
        await asyncio.sleep(0.01)
