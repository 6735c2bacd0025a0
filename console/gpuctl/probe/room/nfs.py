"""NFS traffic, latency and retransmits, from /proc/self/mountstats, which never calls a server."""

import re
import time
from typing import TYPE_CHECKING, NamedTuple

from gpuctl.probe.files import rooted
from gpuctl.probe.room.figures import read_whole, rough, rough_rate, unescaped

if TYPE_CHECKING:
    from gpuctl.probe.room.wire import Mount, Nfs

FEWEST_FOR_LATENCY = 5  # The probe's own question is one call.
FEWEST_FOR_RETRANSMITS = 20

_MOUNT = re.compile(
    r"^device [^ ]+ mounted on ([^ ]+) with fstype nfs4? statvers=.*\n((?:\t.*\n)*)", re.MULTILINE
)
_BYTES = re.compile(r"^\tbytes:\t(?:\d+ ){4}(\d+) (\d+)", re.MULTILINE)  # From and to the server.
# Calls, transmissions, timeouts, bytes sent and received, then milliseconds in the queue and on the way.
_OPERATION = re.compile(r"^\t *\w+: (\d+) (\d+) (?:\d+ ){4}(\d+) \d+", re.MULTILINE)


class Counts(NamedTuple):
    read: int
    written: int
    calls: int
    transmissions: int
    round_trip_ms: int


class NfsMounts:
    def __init__(self) -> None:
        self._before: "dict[str, Counts]" = {}
        self._read_at = 0.0

    def read(self) -> "dict[str, Mount]":
        """By path."""
        try:
            text = read_whole(rooted("/proc/self/mountstats"))
        except OSError:
            return {}
        before, self._before = self._before, {}
        window, self._read_at = time.monotonic() - self._read_at, time.monotonic()
        mounts: "dict[str, Mount]" = {}
        for escaped, block in _MOUNT.findall(text):
            path, traffic = unescaped(escaped), _BYTES.search(block)
            operations = _OPERATION.findall(block.partition("per-op statistics")[2])
            if traffic and operations:
                totals = [sum(map(int, column)) for column in zip(*operations)]
                counts = self._before[path] = Counts(*map(int, traffic.groups()), *totals)
                mounts[path] = _mount(block, before.get(path), counts, window)
        return mounts


def _mount(block: str, before: "Counts | None", counts: Counts, window: float) -> "Mount":
    options = dict(re.findall(r",(vers|proto)=([\w.]+)", block))
    nfs: "Nfs" = {
        "transport": options.get("proto"),
        "version": options.get("vers"),
        "retransmits": max(0, counts.transmissions - counts.calls),
    }
    added = before and Counts(*(now - before[at] for at, now in enumerate(counts)))
    if not added or min(added) < 0:  # It was mounted anew.
        return {"nfs": nfs}
    nfs["calls_per_s"] = rough(round(added.calls / window))
    if added.calls >= FEWEST_FOR_LATENCY:
        nfs["latency_ms"] = rough(added.round_trip_ms / added.calls)
    if added.calls >= FEWEST_FOR_RETRANSMITS:
        nfs["retransmit_pct"] = rough(100 * max(0, added.transmissions - added.calls) / added.calls)
    return {
        "nfs": nfs,
        "read_bytes_per_s": rough_rate(added.read / window),
        "write_bytes_per_s": rough_rate(added.written / window),
    }
