"""The input of a program that stays open."""


class Lines:
    """That of the probe and the runner begins with a bundle of their source, which is of no use here."""

    def __init__(self, *, bundled: bool) -> None:
        self._unread = b""
        self._bundle_left = None if bundled else 0

    def completed_by(self, data: bytes) -> list[bytes]:
        self._unread += data
        if self._bundle_left is None:
            if b"\n" not in self._unread:
                return []
            length, _, self._unread = self._unread.partition(b"\n")
            self._bundle_left = int(length)
        skipped = min(self._bundle_left, len(self._unread))
        self._bundle_left -= skipped
        *lines, self._unread = self._unread[skipped:].split(b"\n")
        return lines
