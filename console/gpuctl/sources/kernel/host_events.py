"""One boot's events about the host, in bounded memory however much the kernel logs."""

from msgspec.structs import replace

from gpuctl.model.kernel import HostEvent, HostEventKind
from gpuctl.sources.kernel.events import MAX_MESSAGE_CHARS
from gpuctl.sources.kernel.host_shapes import read_host_event
from gpuctl.sources.kernel.prefixes import bare_message

MAX_PER_KIND = 32

_Key = tuple[HostEventKind, str | None, str | None, bool]


class HostEventLog:
    def __init__(self) -> None:
        self._events: dict[_Key, HostEvent] = {}
        self._summarised: int | None = None

    @property
    def events(self) -> tuple[HostEvent, ...]:
        return tuple(self._events.values())

    def add(self, text: str, at: float) -> None:
        event = read_host_event(bare_message(text[:MAX_MESSAGE_CHARS]), at)
        if event is None:
            return
        key = (event.kind, event.subject, event.job, event.fatal)
        if event.pid is not None:
            # One kill is logged twice: a summary with the cgroup, then the victim with its size.
            told, self._summarised = self._summarised, event.pid if "oom-kill:" in event.text else None
            if told == event.pid and self._summarised is None:
                return
        if before := self._events.pop(key, None):
            event = replace(event, at=before.at, count=before.count + 1)
        self._events[key] = event
        alike = [other for other in self._events if (other[0], other[3]) == (event.kind, event.fatal)]
        if len(alike) > MAX_PER_KIND:
            del self._events[alike[0]]
