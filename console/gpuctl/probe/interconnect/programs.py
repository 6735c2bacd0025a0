"""Asks the node's own programs, and finds its daemons."""

import os
import shutil
import subprocess

from gpuctl.probe.files import names_in, read_text, rooted
from gpuctl.probe.lifetime import die_with

ANSWER_S = 5.0


def installed(name: str) -> "str | None":
    """A login's PATH often lacks the sbin folders."""
    folders = [os.environ.get("PATH", ""), rooted("/usr/bin"), rooted("/usr/sbin"), rooted("/sbin")]
    return shutil.which(name, path=os.pathsep.join(filter(None, folders)))


def answer(*argv: str) -> "str | None":
    """`None` if it fails or is too slow. Call it on an errand: the kernel can hold even a killed program."""
    parent = os.getpid()
    try:
        ran = subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=ANSWER_S,
            preexec_fn=lambda: die_with(parent),
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return None if ran.returncode else ran.stdout.decode("utf-8", "replace")


class Daemon:
    """Looks through all processes only when the one that it knew has gone."""

    def __init__(self, *names: str) -> None:
        self._names = {name[:15] for name in names}  # The kernel keeps no more of a name.
        self._pid: "str | None" = None

    def running(self) -> "bool | None":
        """`None` where /proc hides other users' processes."""
        if self._pid is None or not self._is_one(self._pid):
            pids = (name for name in names_in(rooted("/proc")) if name.isdecimal())
            self._pid = next(filter(self._is_one, pids), None)
        if self._pid:
            return True
        return False if read_text(rooted("/proc/1/comm")) else None

    def _is_one(self, pid: str) -> bool:
        return read_text(rooted(f"/proc/{pid}/comm")) in self._names
