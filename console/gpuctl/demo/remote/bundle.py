"""The input of the probe and of the runner, which begins with their source. The demo has no use for that."""


class AfterBundle:
    def __init__(self) -> None:
        self._unread = b""
        self._left: int | None = None

    def lines(self, data: bytes) -> list[bytes]:
        """Those that this piece of the input completes."""
        self._unread += data
        if self._left is None:
            if b"\n" not in self._unread:
                return []
            length, _, self._unread = self._unread.partition(b"\n")
            self._left = int(length)
        skipped = min(self._left, len(self._unread))
        self._left -= skipped
        *lines, self._unread = self._unread[skipped:].split(b"\n")
        return lines
