"""Hot air. Where much of a rack has it, the rack is the finding, and its slowed GPUs are evidence."""

from collections.abc import Iterator

import numpy as np

from gpuctl.findings.room.racks import racks_of
from gpuctl.findings.thresholds import Thresholds
from gpuctl.findings.wording import shortened, titled
from gpuctl.model.finding import Finding
from gpuctl.model.history import History
from gpuctl.model.hostlist import fold
from gpuctl.model.node import Node
from gpuctl.model.readings import HOST
from gpuctl.model.snapshot import Snapshot

OVERHEATING = "slowed by overheating"


def with_cooling(
    slowdowns: list[Finding], snapshot: Snapshot, history: History, thresholds: Thresholds
) -> list[Finding]:
    """The slowdowns that no hot rack explains, and the findings about air."""
    inlets = _hot_inlets(snapshot, history, thresholds)
    slowed = {finding.nodes[0]: finding for finding in slowdowns if finding.title == OVERHEATING}
    if not inlets and not slowed:
        return slowdowns
    hot = {name: node for name, node in snapshot.nodes.items() if node.rows.host in inlets or name in slowed}
    racks: dict[str, list[Node]] = {}
    for rack, members in racks_of(snapshot).items():
        warm = [node for node in members if node.name in hot]
        live = sum(node.reach == "ok" for node in members)
        if rack and len(warm) >= max(2, thresholds.hot_rack_share * live):
            racks[rack] = warm
    explained = {node.name for nodes in racks.values() for node in nodes}
    groups = [racks] if len(racks) >= thresholds.fold_nodes else [{rack: racks[rack]} for rack in racks]
    return [
        *(one for one in slowdowns if not (one.title == OVERHEATING and one.nodes[0] in explained)),
        *(_hot_racks(group, inlets, slowed) for group in groups),
        *(_hot_node(hot[name], inlets) for name in hot if name not in explained and name not in slowed),
    ]


def _hot_inlets(snapshot: Snapshot, history: History, thresholds: Thresholds) -> dict[int, float]:
    """By row, the peak of the last beats, so that air at the limit does not open and close a finding."""
    peak = snapshot.arrays.host[:, HOST.column["inlet_temp_c"]].copy()
    for beat in history.host.beats("inlet_temp_c", snapshot.taken_at)[-thresholds.slowdown_hold_beats :]:
        peak[: len(beat)] = np.fmax(peak[: len(beat)], beat)
    rows = np.flatnonzero((peak >= thresholds.inlet_hot_c) & snapshot.arrays.live_hosts)
    return dict(zip(rows.tolist(), peak[rows].tolist(), strict=True))


def _hot_racks(racks: dict[str, list[Node]], inlets: dict[int, float], slowed: dict[str, Finding]) -> Finding:
    nodes = [node for members in racks.values() for node in members]
    slowdowns = [slowed[node.name] for node in nodes if node.name in slowed]
    first, alone = next(iter(racks)), len(racks) == 1
    title = f"{'' if first.startswith('rack') else 'rack '}{first} is hot"
    if nodes[0].rack is None:
        title = f"the nodes under {first} are hot"
    return Finding(
        id=f"rack-hot:{first}" if alone else "rack-hot:many",
        rule="rack-hot",
        severity="critical" if slowdowns else "warning",
        title=titled(title if alone else f"{len(racks)} racks are hot"),
        remedy="inspect",
        next_step="Have facilities check the "
        + ("rack's cooling, doors and blanking panels." if alone else "room's cooling now."),
        nodes=tuple(node.name for node in nodes),
        gpus=tuple(gpu for finding in slowdowns for gpu in finding.gpus),
        jobs=tuple(dict.fromkeys(job for node in nodes for job in node.jobs)),
        evidence=shortened([line for rack in racks for line in _evidence(rack, racks[rack], inlets, slowed)]),
    )


def _evidence(
    rack: str, nodes: list[Node], inlets: dict[int, float], slowed: dict[str, Finding]
) -> Iterator[str]:
    if air := {node.name: inlets[node.rows.host] for node in nodes if node.rows.host in inlets}:
        yield f"{rack}: air of up to {max(air.values()):.0f} °C at the inlets of {fold(air)}"
    if names := [node.name for node in nodes if node.name in slowed]:
        yield f"{rack}: GPUs are {OVERHEATING} on {fold(names)}"


def _hot_node(node: Node, inlets: dict[int, float]) -> Finding:
    return Finding(
        id=f"inlet-hot:{node.name}",
        rule="inlet-hot",
        severity="warning",
        title="takes in hot air",
        remedy="inspect",
        next_step="Look for a missing blanking panel, or exhaust that reaches its front.",
        nodes=(node.name,),
        jobs=node.jobs,
        evidence=(f"Air of up to {inlets[node.rows.host]:.0f} °C at its inlet",),
    )
