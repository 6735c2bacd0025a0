"""The events of one node in one saved log, which may span several boots."""

import re
from collections.abc import Iterable
from typing import TypeVar

from gpuctl.model.inspection import MAX_UPTIME_S
from gpuctl.model.kernel import HostEvent, KernelEvent, KernelLog
from gpuctl.sources.kernel.events import MAX_SERIES, EventLog
from gpuctl.sources.kernel.host_events import HostEventLog
from gpuctl.sources.kernel.saved import LogKind, SavedLine

GPU_WORDS = ("NVRM: ", "SXid (", "gpuctl: ", "detected NVSwitch", "XidCriticalError")
HOST_WORDS = (
    "oom-kill:", "ut of memory", "mce: ", " error, dev ", "controller is down", "EXT4-fs error",
    "Shutting down filesystem", "nfs: server", "was evicted by", "ink is ", "Link down", "Link DOWN",
    "ost carrier",
)  # fmt: skip
BOOT = "Linux version "
"""A line with none of these three says nothing that the rules look at."""
DRIVER_LOAD = "NVRM: loading NVIDIA"

_ABOUT_GPUS = re.compile("|".join(map(re.escape, GPU_WORDS)))
_ABOUT_HOST = re.compile("|".join(map(re.escape, HOST_WORDS)))

E = TypeVar("E", KernelEvent, HostEvent)


class Trail:
    def __init__(self, *, boot_words: str = BOOT, over: bool = False) -> None:
        """`over` is for a log that is known to be of an earlier boot."""
        self.kinds: dict[LogKind, None] = {}
        self.forms: set[str] = set()
        self._boot_words = boot_words
        self._over = over
        self._log, self._host_log = EventLog(), HostEventLog()
        self._earlier = KernelLog()
        self._last: SavedLine | None = None

    @property
    def ends_at(self) -> float | None:
        return self._last.at if self._last else None

    @property
    def present(self) -> KernelLog:
        return KernelLog() if self._over else self._since_boot()

    @property
    def earlier(self) -> KernelLog:
        return merged([self._earlier, self._since_boot()]) if self._over else self._earlier

    def add(self, line: SavedLine, count: int = 1) -> None:
        self.kinds[line.kind] = None
        self.forms.add(line.form)
        self._last = line if line.form else self._last
        if self._boot_words in line.message[:80]:
            self._boot(line.at)
        elif _ABOUT_GPUS.search(line.message):
            self._log.add(line.message, line.at, count)
        elif _ABOUT_HOST.search(line.message):
            self._host_log.add(line.message, line.at or 0.0)

    def _since_boot(self) -> KernelLog:
        return KernelLog(events=self._log.events, host_events=self._host_log.events)

    def _boot(self, at: float | None) -> None:
        log = self._since_boot()
        times = [event.latest or 0 for event in log.events] + [event.last_at for event in log.host_events]
        if at and MAX_UPTIME_S < at < max(times, default=0):
            return  # The newest line comes first, as in `journalctl -r`.
        events = (self._earlier.events + log.events)[-MAX_SERIES:]
        host_events = (self._earlier.host_events + log.host_events)[-MAX_SERIES:]
        self._earlier = KernelLog(events=events, host_events=host_events)
        self._log, self._host_log = EventLog(), HostEventLog()


def merged(logs: Iterable[KernelLog]) -> KernelLog:
    """dmesg, syslog and the journal repeat one another, and a line that is in several counts once."""
    logs = list(logs)
    events = _once([log.events for log in logs])
    if (
        len({(event.at or 0) > MAX_UPTIME_S for event in events}) == 1
        and sum(bool(log.events) for log in logs) > 1
    ):
        events = tuple(sorted(events, key=lambda event: event.at or 0))
    return KernelLog(events=events, host_events=_once([log.host_events for log in logs]))


def _once(logs: list[tuple[E, ...]]) -> tuple[E, ...]:
    """The fullest log is taken whole, and of equals the one with dates."""
    kept: list[E] = []
    for log in sorted(logs, key=lambda log: (-len(log), -max((event.at or 0 for event in log), default=0))):
        known = {event.text for event in kept}
        kept += (event for event in log if event.text not in known)
    return tuple(kept)
