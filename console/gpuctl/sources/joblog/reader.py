"""From a job's output to its errors and the first rank that failed."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from gpuctl.model.joblog import LogError, LogReport, Origin
from gpuctl.model.text import natural_key, one_line
from gpuctl.sources.joblog.blame import Event, first_failure
from gpuctl.sources.joblog.lines import holding, labelled
from gpuctl.sources.joblog.shapes import ROOT_CRASH, ROOT_EXIT, SHAPES

MAX_EVENTS = 100_000
MAX_QUOTE = 400
OUTLIVED_LINES = 1000

_ROOT = "Root Cause (first observed failure)"
_FIELD = re.compile(
    r" *(?:host +: (?P<host>\w\S{0,99})|rank +: (?P<rank>\d{1,7})|exitcode +: (?P<code>-?\d+))"
)
_CRASHES = {"-4": "SIGILL", "-7": "SIGBUS", "-8": "SIGFPE", "-9": "SIGKILL", "-11": "SIGSEGV"}
_ROWS = [(needle, shape, re.compile(shape.pattern)) for shape in SHAPES for needle in shape.needles]
_ALL = {needle for needle, _, _ in _ROWS} | {_ROOT, "host      :", "rank      :", "exitcode  :"}
_NEEDLES = [needle for needle in _ALL if not any(other in needle for other in _ALL - {needle})]


def read_job_log(text: str | Iterable[str], world_size: int | None = None) -> LogReport:
    """A long log may come in pieces, each of whole lines. Large pieces are read fastest."""
    reader = _Reader()
    for piece in [text] if isinstance(text, str) else text:
        reader.add(piece)
    return reader.report(world_size)


class _Reader:
    def __init__(self) -> None:
        self._lines = 0
        self._counts: Counter[str] = Counter()
        self._events: dict[tuple[str, Origin], Event] = {}
        self._live: dict[tuple[str, Origin], Event] = {}
        """Those that the job has not outlived."""
        self._last = 0
        self._roots: dict[int | None, Origin] = {}
        """By srun's task, the block of torchrun's root cause that is being read."""

    def add(self, text: str) -> None:
        for before, line in holding(text.removeprefix("\ufeff"), _NEEDLES):
            origin, said = labelled(line)
            number = self._lines + before + 1
            if event := self._root_cause(number, origin, said) or _recognised(number, origin, said):
                self._keep(event)
        self._lines += text.count("\n") + (text[-1:] not in ("", "\n"))

    def report(self, world_size: int | None) -> LogReport:
        events = list(self._events.values())
        kinds: dict[str, list[Event]] = defaultdict(list)
        for event in events:
            kinds[event.shape.kind].append(event)
        errors = tuple(_error(alike, self._counts[kind]) for kind, alike in kinds.items())
        self._pass(self._lines)
        live = list(self._live.values())
        stopped = live[0].shape.title if live and live[0].shape.role == "stop" else None
        outlived = bool(self._last) and not live
        return LogReport(self._lines, errors, first_failure(live, world_size), stopped, outlived)

    def _keep(self, event: Event) -> None:
        key = event.shape.kind, event.origin
        self._counts[event.shape.kind] += 1
        if len(self._events) < MAX_EVENTS:
            self._events.setdefault(key, event)
            if event.shape.role != "warning":
                self._pass(event.line)
                self._live.setdefault(key, event)
                self._last = event.line

    def _pass(self, line: int) -> None:
        """Long calm output shows that exceptions were caught, or that another run has begun after a stop."""
        if line - self._last >= OUTLIVED_LINES:
            shapes = {event.shape for event in self._live.values()}
            if any(one.role == "stop" for one in shapes) or all(one.kind == "exception" for one in shapes):
                self._live.clear()

    def _root_cause(self, number: int, origin: Origin, said: str) -> Event | None:
        task = origin.task
        if _ROOT in said:
            self._roots[task] = Origin(task=task)
        elif task in self._roots and (field := _FIELD.match(said)):
            if field["host"]:
                self._roots[task] = replace(self._roots[task], host=one_line(field["host"]))
            elif field["rank"]:
                self._roots[task] = replace(self._roots[task], rank=int(field["rank"]))
            else:
                signal = _CRASHES.get(field["code"])
                what = signal or f"exit code {field['code']}"
                return Event(
                    ROOT_CRASH if signal else ROOT_EXIT, number, _quote(said), self._roots.pop(task), what
                )
        return None


def _recognised(number: int, origin: Origin, said: str) -> Event | None:
    if " NCCL INFO " in said:  # It tells of failures that NCCL goes round.
        return None
    for needle, shape, pattern in _ROWS:
        if needle in said and (match := pattern.search(said)):
            named = match.groupdict()
            rank, task, what = named.get("rank"), named.get("task"), named.get("what")
            # The watchdog's own number is the rank within one process group.
            if rank and (origin.rank is None or shape.role != "victim"):
                origin = replace(origin, rank=int(rank))
            origin = Origin(origin.rank, int(task) if task else origin.task, named.get("host") or origin.host)
            return Event(shape, number, _quote(said), origin, what and one_line(what), named.get("peer"))
    return None


def _quote(said: str) -> str:
    return one_line(said.strip()[:MAX_QUOTE])


def _error(events: list[Event], count: int) -> LogError:
    first, origins = events[0], [event.origin for event in events]
    shape = first.shape
    return LogError(
        shape.kind, shape.library, shape.role, shape.title, shape.suspect, count, first.line, first.text,
        ranks=tuple(sorted({one.rank for one in origins if one.rank is not None})),
        tasks=tuple(sorted({one.task for one in origins if one.task is not None})),
        hosts=tuple(sorted({one.host for one in origins if one.host}, key=natural_key)),
    )  # fmt: skip
