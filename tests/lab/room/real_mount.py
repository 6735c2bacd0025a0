"""A mount that really hangs or fills, and that only its own process has in its mount table."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

from tests.lab.hardware.files import make_folder
from tests.lab.sandbox import can_isolate
from tests.lab.waiting import LabUnavailable

SERVER = Path(__file__).with_name("server.py")


class RealMount:
    def __init__(self, kind, folder, uid):
        if not can_isolate() or (kind == "fuse" and not os.path.exists("/dev/fuse")):
            raise LabUnavailable(f"a real {kind} mount needs root, and FUSE needs /dev/fuse")
        make_folder(folder)
        argv = ["unshare", "--mount", sys.executable, "-IS", SERVER, kind, folder, str(uid)]
        self._server = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.path = Path(f"/proc/{self._server.pid}/root{folder}")
        if not self._server.stdout.readline():
            self.close()
            raise LabUnavailable(f"this kernel refuses to mount {kind}")

    def hang(self):
        self._order(b"hang\n")

    def fail(self):
        self._order(b"fail\n")

    def release(self):
        self._order(b"release\n")

    def fill(self):
        with contextlib.suppress(OSError), (self.path / "filler").open("wb", buffering=0) as filler:
            while True:
                filler.write(bytes(1 << 20))

    def close(self):
        """Whoever still waits on it gets an error."""
        with self._server:
            self._server.kill()

    def _order(self, line):
        self._server.stdin.write(line)
        assert self._server.stdout.readline()
