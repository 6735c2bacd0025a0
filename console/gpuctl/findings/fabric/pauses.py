"""A PFC storm: a card that keeps pausing its switch, which then pauses everyone who sends to it."""

from collections.abc import Iterator

import numpy as np

from gpuctl.findings.thresholds import Thresholds
from gpuctl.findings.wording import after_drain, command, shortened, titled
from gpuctl.model.finding import Finding, PortRef
from gpuctl.model.history import History
from gpuctl.model.hostlist import fold
from gpuctl.model.readings import PORT
from gpuctl.model.snapshot import Port, Snapshot
from gpuctl.model.text import counted

_AT_THE_SOURCE = "check why the card cannot empty its buffers: its PCIe link, its firmware, or a stuck host"


def pause_findings(snapshot: Snapshot, history: History, thresholds: Thresholds) -> Iterator[Finding]:
    """Pauses spread from switch to switch, so all of them are one incident."""
    sources = _ports_over(snapshot, "pausing_pct", thresholds.pause_pct)
    victims = _ports_over(snapshot, "paused_pct", thresholds.pause_pct)
    if not (named := sources or victims):
        return
    nodes = tuple(dict.fromkeys(port.node.name for port in named))
    if len(nodes) == 1 and sources:
        step = after_drain(sources[0].node, "pfc-storm", _AT_THE_SOURCE)
    elif sources:
        step = f"Run `{command('drain', nodes)} --reason pfc-storm`, then {_AT_THE_SOURCE}."
    else:
        switches = fold(filter(None, {port.node.switch_of(port.state.key) for port in victims}))
        step = f"Read the PFC counters of {switches or 'their switches'}: no card in view is the source."
    what = f"port {named[0].state.key}" if len(named) == 1 else counted(len(named), "port")
    yield Finding(
        id="pfc-storm",
        rule="pfc-storm",
        severity="critical",
        title=titled(f"PFC storm from {what}" if sources else f"PFC storm pauses {what}"),
        remedy="inspect",
        next_step=step,
        nodes=nodes,
        ports=tuple(PortRef(port.node.name, port.state.device, port.state.port) for port in named),
        jobs=tuple(dict.fromkeys(job for port in sources + victims for job in port.node.jobs)),
        evidence=shortened(
            [
                f"{_name(port)} pauses its switch {port.readings.pausing_pct:.0f}% of the time"
                for port in sources
            ]
            + [f"{_name(port)} is paused {port.readings.paused_pct:.0f}% of the time" for port in victims]
        ),
    )


def _ports_over(snapshot: Snapshot, reading: str, limit: float) -> list[Port]:
    arrays = snapshot.arrays
    if not len(arrays.port):
        return []
    rows = set(np.flatnonzero(arrays.live_ports & (arrays.port[:, PORT.column[reading]] >= limit)).tolist())
    nodes = (node for node in snapshot.nodes.values() if not rows.isdisjoint(node.rows.ports)) if rows else ()
    return [port for node in nodes for port in snapshot.ports(node) if port.row in rows]


def _name(port: Port) -> str:
    return f"{port.node.name} {port.state.key}"
