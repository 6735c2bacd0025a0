"""Most nodes of one switch or rack gone silent are that switch or rack, and so are one finding."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from gpuctl.findings.maintenance import under_maintenance
from gpuctl.findings.scheduler import expected_away, standing
from gpuctl.findings.thresholds import Thresholds
from gpuctl.findings.wording import shortened, titled
from gpuctl.model.finding import Finding
from gpuctl.model.node import Node
from gpuctl.model.snapshot import Snapshot

_CHECKS = {"switch": "the power, uplinks and log of switch", "rack": "the power feed and top switch of rack"}


class Group(NamedTuple):
    kind: Literal["switch", "rack"]
    name: str


class Outage(NamedTuple):
    group: Group
    nodes: list[Node]
    size: int
    """Of the whole group."""


def is_dead(node: Node) -> bool:
    return (
        node.reach == "unreachable" and node.report.failure in ("network", None) and not expected_away(node)
    )


def outages(snapshot: Snapshot, thresholds: Thresholds) -> list[Outage]:
    """The group that explains the most nodes goes first; of equals, the one with the fewest left standing."""
    lost = [node for node in snapshot.nodes.values() if node.reach != "ok" and _is_lost(snapshot, node)]
    if not any(node.reach == "ok" for node in snapshot.nodes.values()):
        lost = [node for node in lost if _scheduler_lost(node)]  # It may be our own network that is down.
    if len(lost) < thresholds.outage_nodes:
        return []
    sizes = Counter(
        group for node in snapshot.nodes.values() if not expected_away(node) for group in _of(node)
    )
    members: dict[Group, list[Node]] = {}
    for node in lost:
        for group in _of(node):
            members.setdefault(group, []).append(node)
    found: list[Outage] = []
    taken: set[str] = set()
    for group in sorted(members, key=lambda one: (-len(members[one]), sizes[one], one.kind != "switch")):
        nodes = [node for node in members[group] if node.name not in taken]
        most = len(nodes) >= thresholds.outage_nodes and len(nodes) > thresholds.outage_share * sizes[group]
        # Somebody who has emptied them all may well have switched them off.
        if most and any(node.state != "drained" or node.jobs or _lost_first(node) for node in nodes):
            found.append(Outage(group, nodes, sizes[group]))
            taken.update(node.name for node in nodes)
    return found


def _of(node: Node) -> Iterator[Group]:
    if node.switch:
        yield Group("switch", node.switch)
    if node.rack:
        yield Group("rack", node.rack)


def _scheduler_lost(node: Node) -> bool:
    return node.scheduled is not None and "not_responding" in node.scheduled.flags


def _lost_first(node: Node) -> bool:
    """The scheduler set it down for its silence, and nobody has given another reason since."""
    return node.scheduled is not None and (node.scheduled.reason or "").startswith("Not responding")


def _is_lost(snapshot: Snapshot, node: Node) -> bool:
    if expected_away(node) or under_maintenance(snapshot, node):
        return False
    if (told := node.scheduled) and "cloud" in told.flags and told.reason and not _lost_first(node):
        return False  # The cloud says why its VM is gone.
    return is_dead(node) or _scheduler_lost(node)


def outage_finding(outage: Outage) -> Finding:
    (kind, name), nodes = outage.group, outage.nodes
    shared = set.intersection(*(set(_of(node)) for node in nodes)) - {outage.group}
    times = [node.scheduled.reason_at for node in nodes if node.scheduled and _lost_first(node)]
    lines = [f"{len(nodes):,} of the {outage.size:,} nodes known of {kind} {name} are silent"]
    lines += [f"They also share {other.kind} {other.name}" for other in shared]
    lines += [
        f"{node.name}: {next(iter(standing(node)), None) or node.report.error or 'not responding'}"
        for node in nodes
    ]
    return Finding(
        id=f"outage:{kind}:{name}",
        since=min(filter(None, times), default=None),
        rule="outage",
        severity="critical",
        title=titled(f"{len(nodes):,} nodes down, all {'on' if kind == 'switch' else 'in'} {kind} {name}"),
        remedy="inspect",
        next_step=f"Check {_CHECKS[kind]} {name} before any node; rebooting them will not help.",
        nodes=tuple(node.name for node in nodes),
        jobs=tuple(dict.fromkeys(job for node in nodes for job in node.jobs)),
        evidence=shortened(lines),
    )
