"""Finds out where a suite can run, and whether it may."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from gpuctl.actions.checks import owner_check
from gpuctl.actions.context import Context
from gpuctl.actions.node.step import lock_check
from gpuctl.actions.plan import Check
from gpuctl.actions.running import lock_checks
from gpuctl.actions.sequel import stored_action
from gpuctl.actions.vacating import jobs_on, named
from gpuctl.actions.validate.campaign import Subject
from gpuctl.actions.validate.direct import Direct, in_use
from gpuctl.actions.validate.held import Held, reason_of
from gpuctl.actions.validate.launch import SLACK_S, Venue
from gpuctl.actions.validate.release import Release, batch_of, is_held
from gpuctl.model.burnin.hold import Hold
from gpuctl.model.burnin.rounds import most_rounds
from gpuctl.model.burnin.suite import Suite
from gpuctl.model.errors import GpuctlError, UsageError
from gpuctl.model.hostlist import fold
from gpuctl.model.scheduling import Job, Schedule, ScheduledNode
from gpuctl.model.text import natural_key
from gpuctl.store.records import StepBegan

# A job would not start there, or only after a boot.
_UNFIT = frozenset(
    {"invalid", "fail", "not_responding", "reboot_pending", "rebooting"}
    | {"powering_up", "powering_down", "powered_down"}
)


class Siting(NamedTuple):
    subjects: dict[str, Subject]
    """In the order of the network."""
    venue: Venue
    checks: list[Check]
    jobs: tuple[Job, ...] = ()
    hold: Hold | None = None


async def over_ssh(context: Context, suite: Suite, names: Sequence[str], wait_s: float | None) -> Siting:
    if (dialer := context.cluster.dialer) is None:
        raise UsageError("with no scheduler, a suite runs over SSH", "Leave out --no-ssh")
    nodes = (await context.cluster.monitor.once(names, samples=1)).nodes
    checks = list(await asyncio.gather(*(lock_check(context, name) for name in names)))
    subjects = {}
    for name in sorted(names, key=natural_key):
        if why := in_use(node := nodes.get(name)):
            checks.append(Check("jobs", wait_s is not None, f"{why}{_WAIT * (wait_s is None)}", name))
        models = [gpu.name or "GPU" for gpu in node.report.gpus] if node else []
        subjects[name] = Subject(_hardware(Counter(models)), len(models), name)
    return Siting(subjects, Direct(dialer, suite, names, wait_s or 0), checks)


async def as_job(context: Context, suite: Suite, names: Sequence[str], wait_s: float | None) -> Siting:
    user = await batch_of(context).user(context.settings.timeout)
    name = f"gpuctl-{context.id}-{suite.name}-{names[0]}"
    earlier = await _left_over(context, name)
    schedule = await context.schedule()
    nodes = sorted(context.among(schedule.nodes, names), key=_place)
    subjects = {node.name: _subject(node) for node in nodes}
    drained = {node.name: reason for node in nodes if (reason := reason_of(node))}
    hold = Hold(
        name,
        user,
        tuple(names),
        _partition(schedule, nodes),
        min(subject.gpus for subject in subjects.values()),
        most_rounds(names, suite.shape) * (suite.time_limit + SLACK_S),
        wait_s or 0,
        (earlier.drained if earlier else {}) | drained,
        tuple(node.name for node in nodes if node.state == "down"),
        suite.sbatch,
    )
    jobs = tuple(job for job in jobs_on(schedule, names) if (job.name, job.user) != (name, user))
    checks = [check for node in nodes for check in _node_checks(context, node, jobs, wait_s)]
    if context.cluster.dialer:  # The job needs no SSH, so only a lock that is seen counts.
        await context.cluster.monitor.once(())  # For the nodes' addresses.
        checks += await lock_checks(context, names)
    return Siting(subjects, Held(context, suite, hold, earlier), checks, jobs, hold)


_WAIT = "; give --wait SPAN"


def _node_checks(
    context: Context, node: ScheduledNode, jobs: Sequence[Job], wait_s: float | None
) -> list[Check]:
    checks = [owner_check(node, context)]
    if node.flags & _UNFIT:
        checks.append(Check("state", False, f"no job can start there: it is {node.raw_state}", node.name))
    if not (there := [job for job in jobs if node.name in job.nodes]):
        checks.append(Check("jobs", True, "no job is in the way", node.name))
    elif wait_s is None:
        checks.append(Check("jobs", False, f"{named(there)} is in the way{_WAIT}", node.name))
    return checks


async def _left_over(context: Context, name: str) -> Hold | None:
    """What an interrupted run of this action still holds."""
    records = context.earlier.records if context.earlier else ()
    reverses = [stored_action(one.reverse) for one in records if isinstance(one, StepBegan) and one.reverse]
    holds = [one.hold for one in reverses if isinstance(one, Release) and one.hold.name == name]
    return holds[-1] if holds and await is_held(context, name) else None


def _partition(schedule: Schedule, nodes: Sequence[ScheduledNode]) -> str:
    closed = {partition.name for partition in schedule.partitions if not partition.up}
    shared = (name for name in nodes[0].partitions if all(name in node.partitions for node in nodes))
    if partition := next((name for name in shared if name not in closed), None):
        return partition
    raise GpuctlError(
        f"no partition that is up has all of {fold(node.name for node in nodes)}",
        "Validate one partition's nodes at a time",
    )


def _place(node: ScheduledNode) -> tuple[tuple[str | int, ...], ...]:
    return natural_key(node.switch or node.rack or ""), natural_key(node.name)


def _subject(node: ScheduledNode) -> Subject:
    models: Counter[str] = Counter()
    for gres in node.gres:
        models[gres.type or "GPU"] += gres.count
    return Subject(_hardware(models), models.total(), node.address or node.name)


def _hardware(models: Counter[str]) -> str:
    return ", ".join(f"{count} x {model}" for model, count in sorted(models.items())) or "no GPU"
