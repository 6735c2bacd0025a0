"""The table of network ports."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from gpuctl.findings.fabric.error_limits import PORT_LIMITS
from gpuctl.model.finding import Finding
from gpuctl.model.node import Node
from gpuctl.model.port import FLAPS, PortState
from gpuctl.model.readings import PORT
from gpuctl.model.snapshot import Snapshot
from gpuctl.views import trouble, units
from gpuctl.views.listing import FILTER_ONLY, Column, Listing, node_is_old, number, reading, schedule_is_old


class PortRow(NamedTuple):
    """`snapshot.port(row.node, row.position)` gives the whole port."""

    node: Node
    position: int

    @property
    def state(self) -> PortState:
        return self.node.report.ports[self.position]


def port_rows(node: Node) -> list[PortRow]:
    return [PortRow(node, position) for position in range(len(node.report.ports))]


def _measured(
    name: str, heading: str, width: int, show: Callable[[float], str], priority: int
) -> Column[PortRow]:
    def value(snapshot: Snapshot, row: PortRow) -> float | None:
        return number(snapshot.arrays.port[row.node.rows.ports[row.position], PORT.column[name]])

    return reading(name, heading, value, width, show, priority)


def _recent(row: PortRow, names: Iterable[str]) -> int | None:
    """Their rise in the last hour, or since the watch began. Under a minute's silence says nothing."""
    rises = row.state.rises
    return sum(rises.hour.get(name, 0) for name in names) or (0 if rises.watched_s else None)


def _errors(_: Snapshot, row: PortRow) -> int | None:
    """Nor does the silence of a counter that is saturated, or absent."""
    errors, state = _recent(row, PORT_LIMITS), row.state
    blind = not PORT_LIMITS.keys() & state.counters.keys() or PORT_LIMITS.keys() & state.saturated
    return None if blind and not errors else errors


def _counter(name: str, heading: str, priority: int) -> Column[PortRow]:
    return reading(name, heading, lambda _, row: row.state.counters.get(name), 6, units.whole, priority)


def _findings(snapshot: Snapshot, row: PortRow) -> list[Finding]:
    return trouble.port_findings(snapshot, row.node.name, row.state.device, row.state.port)


def _style(snapshot: Snapshot, row: PortRow) -> str:
    return trouble.headline_style(_findings(snapshot, row))


PORTS = Listing[PortRow](
    "ports",
    (
        Column("node", "NODE", lambda _, row: row.node.name, 12, "hosts", grows=True),
        Column("device", "DEVICE", lambda _, row: row.state.device, 8),
        Column("port", "PORT", lambda _, row: row.state.port, 4, "number", priority=5),
        Column("kind", "KIND", lambda _, row: row.state.kind, 10, priority=4),
        Column("link_layer", "LAYER", lambda _, row: row.state.link_layer, 10, priority=FILTER_ONLY),
        Column("state", "STATE", lambda _, row: row.state.state, 7, style=_style, old=node_is_old),
        Column("phys_state", "LINK", lambda _, row: row.state.phys_state, 8, priority=5, old=node_is_old),
        reading("rate_gbps", "RATE", lambda _, row: row.state.rate_gbps, 9, units.gigabits, 2),
        reading("width", "WIDTH", lambda _, row: row.state.width, 5, "{:g}X".format, 5),
        _measured("tx_bytes_per_s", "TX", 10, units.rate, 0),
        _measured("rx_bytes_per_s", "RX", 10, units.rate, 3),
        reading("flaps", "FLAPS", lambda _, row: _recent(row, [FLAPS]), 5, units.whole, 3),
        reading("errors", "ERRORS", _errors, 6, units.whole, 4),
        _measured("paused_pct", "PAUSED", 6, units.percent, 6),
        _measured("pausing_pct", "PAUSING", 7, units.percent, 7),
        _measured("cnp_per_s", "CNP/S", 6, units.whole, 8),
        _measured("ecn_per_s", "ECN/S", 6, units.whole, 8),
        _counter("link_downed", "DOWNED", 7),
        _counter("symbol_error", "SYMBOL", 7),
        Column("netdev", "NETDEV", lambda _, row: row.state.netdev, 10, priority=6),
        Column("mtu", "MTU", lambda _, row: row.state.mtu, 4, "number", priority=7),
        Column("switch", "SWITCH", lambda _, row: row.node.switch_of(row.state.key), 8, priority=2),
        Column("job", "JOBS", lambda _, row: row.node.jobs, 8, priority=3, old=schedule_is_old),
        Column(
            "finding",
            "FINDING",
            lambda s, row: trouble.headline(_findings(s, row)),
            14,
            style=_style,
            priority=1,
            grows=True,
        ),
        Column("age_s", "AGE", lambda s, row: s.age_s(row.node), 5, "span", units.span, priority=6),
    ),
    rows=lambda snapshot: [row for node in snapshot.nodes.values() for row in port_rows(node)],
    key=lambda row: f"{row.node.name}:{row.state.key}",
    nodes=lambda row: (row.node.name,),
)
