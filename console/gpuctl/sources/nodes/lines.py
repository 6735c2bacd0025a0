"""Cuts the probe's output into lines, past whatever the login printed first."""

from gpuctl.probe.protocol import MAGIC, MAX_FRAME_BYTES
from gpuctl.sources.nodes.frames import BrokenStream

MAX_NOISE_BYTES = 1 << 20

_GREETING = f"{MAGIC}\n".encode()


class Lines:
    def __init__(self) -> None:
        self.greeted = False
        self._pending = bytearray()

    @property
    def noise(self) -> bytes:
        """What came in place of the greeting."""
        return b"" if self.greeted else bytes(self._pending)

    def feed(self, data: bytes) -> list[bytes]:
        """The lines that `data` completes."""
        if not self.greeted:
            data = self._after_greeting(data)
        *lines, rest = data.split(b"\n")
        if lines and self._pending:
            lines[0] = bytes(self._pending) + lines[0]
            self._pending.clear()
        self._pending += rest
        if len(self._pending) > MAX_FRAME_BYTES:
            raise BrokenStream(f"sent a frame of more than {MAX_FRAME_BYTES >> 20} MiB")
        return lines

    def _after_greeting(self, data: bytes) -> bytes:
        searched = max(0, len(self._pending) - len(_GREETING))
        self._pending += data
        found = self._pending.find(_GREETING, searched)
        if found < 0:
            if len(self._pending) > MAX_NOISE_BYTES:
                raise BrokenStream(f"did not start: the login printed more than {MAX_NOISE_BYTES >> 20} MiB")
            return b""
        self.greeted = True
        rest = bytes(self._pending[found + len(_GREETING) :])
        self._pending.clear()
        return rest
