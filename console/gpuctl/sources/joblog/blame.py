"""Finds the failure that came first among the many that followed from it."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuctl.model.joblog import Basis, FirstFailure, Origin
from gpuctl.sources.joblog.shapes import Shape

MIN_WITNESSES = 3


class Event(NamedTuple):
    shape: Shape
    line: int
    text: str
    origin: Origin
    what: str | None = None
    peer: str | None = None


def first_failure(events: Sequence[Event], world_size: int | None) -> FirstFailure | None:
    """A rank's own error counts most, then a launcher's word, then what the victims leave unsaid."""
    stop = next((at for at, event in enumerate(events) if event.shape.role == "stop"), len(events))
    # srun may name the node that failed only after the job was cancelled for it.
    before = [*events[:stop], *(event for event in events[stop:] if event.shape.kind == "slurm-node")]
    victims = [event for event in before if event.shape.role == "victim"]
    own = _not_following(before)
    causes = [
        event
        for event in own
        if event.shape.role == "cause" and (event.shape.kind != "exception" or _stands_apart(event, victims))
    ]
    crashes = [event for event in own if event.shape.role == "crash"]
    exits = [event for event in own if event.shape.role == "exit" and _stands_apart(event, victims)]
    deaths = sorted(crashes, key=_nameless) + sorted(exits, key=_nameless)
    if cause := _fatal(causes, deaths):
        return _failure(cause, _placed(cause.origin, deaths, events), "own_error")
    if deaths:
        return _failure(deaths[0], _placed(deaths[0].origin, deaths, events), "launcher")
    return _silent_rank(victims, events, world_size) or _lost_peer(victims)


def _nameless(event: Event) -> bool:
    return event.origin == Origin()


def _who(origin: Origin) -> tuple[str, int] | None:
    if origin.rank is not None:
        return "rank", origin.rank
    return None if origin.task is None else ("task", origin.task)


def _same(one: Origin, other: Origin) -> bool:
    if one.rank is not None and other.rank is not None:
        return one.rank == other.rank
    return one.task is not None and one.task == other.task


def _not_following(events: Sequence[Event]) -> list[Event]:
    """Without what a process did once it was a victim."""
    hurt: set[tuple[str, int | None] | None] = set()
    kept = []
    for event in events:
        if event.shape.role == "victim":
            hurt |= {("rank", event.origin.rank), ("task", event.origin.task)}
        elif _who(event.origin) not in hurt:
            kept.append(event)
    return kept


def _stands_apart(event: Event, victims: Sequence[Event]) -> bool:
    """Victims raise and exit too, so after them that counts only if they are numbered as it is."""
    if not victims or event.line < victims[0].line:
        return True
    if event.origin.rank is not None:
        return victims[0].origin.rank is not None
    return event.origin.task is not None and victims[0].origin.task is not None


def _fatal(causes: Sequence[Event], deaths: Sequence[Event]) -> Event | None:
    """A program may print an exception and go on, so a bare one yields to better evidence."""
    dead = {_who(death.origin) for death in deaths} - {None}
    crashed = any(death.shape.role == "crash" for death in deaths)
    for cause in causes:
        if cause.shape.kind != "exception" or _who(cause.origin) in dead:
            return cause
    return causes[0] if causes and not crashed else None


def _placed(origin: Origin, deaths: Sequence[Event], events: Sequence[Event]) -> Origin:
    """With the host that another line gives it. A nameless error is that of the only process that died."""
    if origin == Origin():
        named = {death.origin for death in deaths if death.origin.rank is not None}
        named = named or {death.origin for death in deaths if not _nameless(death)}
        return named.pop() if len(named) == 1 else origin
    hosts = (event.origin.host for event in events if event.origin.host and _same(event.origin, origin))
    return Origin(origin.rank, origin.task, origin.host or next(hosts, None))


def _silent_rank(victims: Sequence[Event], events: Sequence[Event], size: int | None) -> FirstFailure | None:
    timeouts = [event for event in victims if event.shape.kind == "nccl-timeout"]
    waited = {event.origin.rank for event in timeouts if event.origin.rank is not None}
    if len(waited) < MIN_WITNESSES:
        return None
    size = max(size or 0, max(waited) + 1)
    if size - len(waited) != 1:
        return None
    (rank,) = set(range(size)) - waited
    if any(event.origin.rank == rank for event in victims):
        return None
    return _failure(timeouts[0], _placed(Origin(rank), (), events), "silence")


def _lost_peer(victims: Sequence[Event]) -> FirstFailure | None:
    """A peer that complains itself may only have passed the failure on."""
    first = next((event for event in victims if event.peer), None)
    if first is None or first.peer is None or first.line > victims[0].line:
        return None
    complained = {event.origin.host.partition(".")[0] for event in victims if event.origin.host}
    if first.peer.partition(".")[0] in complained:
        return None
    return _failure(first, Origin(host=first.peer), "peer")


def _failure(event: Event, origin: Origin, basis: Basis) -> FirstFailure:
    shape = event.shape
    title = f"{shape.title} ({event.what[:160]})" if event.what else shape.title
    return FirstFailure(origin, basis, shape.kind, title, shape.suspect, event.line, event.text)
