"""Reserve nodes for maintenance: no job starts that would run into the window."""

import math
import re
import time

from gpuctl.actions.context import Context
from gpuctl.actions.jobs.target import able
from gpuctl.actions.plan import Action, Log, Part, Proposal, Step
from gpuctl.actions.sending import Sight, send
from gpuctl.actions.vacating import jobs_on
from gpuctl.config.moment import MAX_AHEAD_S, parse_moment
from gpuctl.config.span import parse_span
from gpuctl.model.errors import UsageError
from gpuctl.model.hostlist import fold
from gpuctl.model.requests import Request
from gpuctl.model.scheduling import Reservation
from gpuctl.sources.scheduler import CanReserve

PREFIX = "gpuctl-"


class Reserve(Action, frozen=True, tag="reserve"):
    verb = "Reserve"

    nodes: tuple[str, ...]
    starts_at: float | None
    """`None` for at once."""
    minutes: int

    @property
    def targets(self) -> tuple[str, ...]:
        return self.nodes

    async def propose(self, context: Context) -> Proposal:
        schedule = await context.schedule()
        context.among(schedule.nodes, self.nodes)
        scheduler = reserver_of(context)
        for found in await scheduler.read_reservations():
            ours = found.name.startswith(PREFIX) and found.name.endswith(f"-{context.id}")
            if ours or self.is_met_by(found):
                note = f"already reserved as {found.name}"
                return Proposal(parts=tuple(Part(node, note=note) for node in self.nodes))
        name = f"{PREFIX}{re.sub('[^A-Za-z0-9_.]', '_', context.user)}-{context.id}"
        request = scheduler.reserve(name, self.nodes, self.starts_at, self.minutes)
        step = _ReserveStep("reserve", name, self, request, scheduler.unreserve(name))
        start = self.starts_at or time.time()
        jobs = tuple(job for job in jobs_on(schedule, self.nodes) if (job.ends_at or math.inf) > start)
        effect = (
            f"From  {_when(self.starts_at) if self.starts_at else 'now'}",
            f"until {_when(start + 60 * self.minutes)}.",
            "These jobs may still run then, and are not stopped."
            if jobs
            else "No running job lasts until then.",
            "From now on, no job starts there whose time limit reaches into it.",
            "While it lasts, a node that is down or out of reach is a quiet finding.",
        )
        return Proposal((), tuple(Part(node, (step,)) for node in self.nodes), jobs, "\n".join(effect))

    def is_met_by(self, found: Reservation) -> bool:
        start = self.starts_at or time.time()
        slack = 0 if self.starts_at else 60  # The scheduler's "now" is not quite ours.
        return (
            found.maintenance
            and set(self.nodes) <= set(found.nodes)
            and (found.starts_at or math.inf) <= start + slack
            and (found.ends_at or 0) >= start + 60 * self.minutes - slack
        )


class Unreserve(Action, frozen=True, tag="unreserve"):
    verb = "End the reservation of"
    reverses = True

    reservation: str
    nodes: tuple[str, ...]

    @property
    def targets(self) -> tuple[str, ...]:
        return self.nodes

    async def propose(self, context: Context) -> Proposal:
        """One part, as the reservation goes from all of its nodes at once."""
        if await _find(context, self.reservation) is None:
            return Proposal(parts=(Part(fold(self.nodes), note=f"{self.reservation} is gone"),))
        step = _UnreserveStep(
            "end the reservation", self.reservation, reserver_of(context).unreserve(self.reservation)
        )
        return Proposal(parts=(Part(fold(self.nodes), (step,)),))


class _ReserveStep(Step, frozen=True):
    name: str
    wanted: Reserve
    request: Request
    opposite: Request

    @property
    def commands(self) -> tuple[str, ...]:
        return (str(self.request),)

    @property
    def undo(self) -> tuple[str, ...]:
        return (str(self.opposite),)

    @property
    def reverse(self) -> Action:
        return Unreserve(self.name, self.wanted.nodes)

    async def perform(self, context: Context, log: Log) -> str:
        async def look() -> Sight:
            found = await _find(context, self.name)
            if found is None:
                return Sight(False, "it shows no such reservation")
            window = f"from {_when(found.starts_at or 0)} until {_when(found.ends_at or 0)}"
            if self.wanted.is_met_by(found):
                return Sight(True, f"reserved as {self.name}, {window}")
            return Sight(False, f"it shows {self.name} on {fold(found.nodes)}, {window}")

        return await context.once(str(self.request), lambda: send(context, log, self.request, look))


class _UnreserveStep(Step, frozen=True):
    name: str
    request: Request

    @property
    def commands(self) -> tuple[str, ...]:
        return (str(self.request),)

    async def perform(self, context: Context, log: Log) -> str:
        async def look() -> Sight:
            gone = await _find(context, self.name) is None
            return Sight(gone, f"{self.name} is {'gone' if gone else 'still there'}")

        return await context.once(str(self.request), lambda: send(context, log, self.request, look))


def reservation(nodes: tuple[str, ...], start: str, duration: str) -> Reserve:
    """From what the engineer typed."""
    seconds = parse_span(duration, "the duration")
    if not 60 <= seconds <= MAX_AHEAD_S:
        raise UsageError("the duration must be from a minute to a year", "Write it as 90m or 4h")
    return Reserve(nodes, parse_moment(start, "the start", time.time()), math.ceil(seconds / 60))


def reserver_of(context: Context) -> CanReserve:
    return able(context, CanReserve, "reserve nodes")


async def _find(context: Context, name: str) -> Reservation | None:
    return next((one for one in await reserver_of(context).read_reservations() if one.name == name), None)


def _when(at: float) -> str:
    """In this machine's zone, and in UTC too where that differs."""
    local = time.localtime(at)
    utc = time.strftime(" (%a %H:%M UTC)", time.gmtime(at)) if local.tm_gmtoff else ""
    return time.strftime("%a %Y-%m-%d %H:%M %Z", local) + utc
