"""An `ssh -N` that is kept running in the background."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

from gpuctl.transport.ssh.folder import PrivateFolder, reap

_POLL_S = 0.02
_QUIET_S = 0.1  # What ssh says before a quick failure is left to our own one line.
_TAIL_BYTES = 8 << 10


class HeldSsh:
    """With `prompt` it shares our terminal; without, it has no way to ask the user anything."""

    def __init__(self, argv: list[str], folder: PrivateFolder, *, prompt: bool) -> None:
        self._relays = prompt and sys.stderr.isatty()
        self._said = b""
        # ssh asks for the touch of a hardware key only on a terminal.
        our_end, their_end = os.openpty() if self._relays else os.pipe()
        try:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", 'trap "" INT; exec "$@"', "sh", *argv],  # A Ctrl-C is meant for gpuctl.
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=their_end,
                start_new_session=not prompt,
                env=None if prompt else os.environ | {"SSH_ASKPASS_REQUIRE": "never"},
            )
        except OSError:
            os.close(our_end)
            raise
        finally:
            os.close(their_end)
        self._pid_file = folder.end_with_us(self._process.pid)
        self._stderr: int | None = our_end
        os.set_blocking(our_end, False)
        asyncio.get_running_loop().add_reader(our_end, self._read)

    @property
    def said(self) -> str:
        """The end of what it has printed."""
        while self._read():
            pass
        return self._said.decode(errors="replace")

    async def opens(self, *sockets: Path) -> bool:
        """Wait for the sockets that it makes once it has logged in. False if it ends first."""
        unread_s = 0.0
        while not all(path.exists() for path in sockets):
            if self._process.poll() is not None:
                return False
            if self._relays and unread_s >= _QUIET_S:
                print(self.said, end="", file=sys.stderr, flush=True)
                self._said = b""
            unread_s = unread_s + _POLL_S if self._said else 0.0
            await asyncio.sleep(_POLL_S)
        return True

    async def close(self) -> None:
        self._stop_reading()
        self._process.terminate()
        self._pid_file.unlink(missing_ok=True)
        await reap(self._process)

    def _read(self) -> bool:
        if self._stderr is None:
            return False
        try:
            data = os.read(self._stderr, _TAIL_BYTES)
        except BlockingIOError:
            return False
        except OSError:  # How a terminal ends.
            data = b""
        self._said = (self._said + data)[-_TAIL_BYTES:]
        if not data:
            self._stop_reading()
        return bool(data)

    def _stop_reading(self) -> None:
        if self._stderr is not None:
            asyncio.get_running_loop().remove_reader(self._stderr)
            os.close(self._stderr)
            self._stderr = None
