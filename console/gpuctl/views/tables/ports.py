"""The table of RDMA ports."""

from typing import NamedTuple

from gpuctl.model.finding import Finding
from gpuctl.model.node import Node
from gpuctl.model.port import PortState
from gpuctl.model.readings import PORT
from gpuctl.model.snapshot import Snapshot
from gpuctl.views import trouble, units
from gpuctl.views.listing import Column, Listing, node_is_old, number, reading, schedule_is_old


class PortRow(NamedTuple):
    """`snapshot.port(row.node, row.position)` gives the whole port."""

    node: Node
    position: int

    @property
    def state(self) -> PortState:
        return self.node.report.ports[self.position]


def port_rows(node: Node) -> list[PortRow]:
    return [PortRow(node, position) for position in range(len(node.report.ports))]


def _traffic(name: str, heading: str) -> Column[PortRow]:
    def value(snapshot: Snapshot, row: PortRow) -> float | None:
        return number(snapshot.arrays.port[row.node.rows.ports[row.position], PORT.column[name]])

    return reading(name, heading, value, 10, units.rate, 0)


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
        Column("port", "PORT", lambda _, row: row.state.port, 4, "number", priority=3),
        Column("link_layer", "LAYER", lambda _, row: row.state.link_layer, 10, priority=4),
        Column("state", "STATE", lambda _, row: row.state.state, 7, style=_style, old=node_is_old),
        Column("phys_state", "LINK", lambda _, row: row.state.phys_state, 8, priority=3, old=node_is_old),
        reading("rate_gbps", "RATE", lambda _, row: row.state.rate_gbps, 9, units.gigabits, 1),
        _traffic("tx_bytes_per_s", "TX"),
        _traffic("rx_bytes_per_s", "RX"),
        _counter("link_downed", "DOWNED", 4),
        _counter("symbol_error", "SYMBOL", 5),
        Column("netdev", "NETDEV", lambda _, row: row.state.netdev, 10, priority=6),
        Column(
            "switch",
            "SWITCH",
            lambda _, row: row.node.scheduled.switch if row.node.scheduled else None,
            8,
            priority=5,
        ),
        Column("job", "JOBS", lambda _, row: row.node.jobs, 8, priority=3, old=schedule_is_old),
        Column(
            "finding",
            "FINDING",
            lambda s, row: trouble.headline(_findings(s, row)),
            14,
            style=_style,
            priority=2,
            grows=True,
        ),
        Column("age_s", "AGE", lambda s, row: s.age_s(row.node), 5, "span", units.span, priority=6),
    ),
    rows=lambda snapshot: [row for node in snapshot.nodes.values() for row in port_rows(node)],
    key=lambda row: f"{row.node.name}:{row.state.key}",
    nodes=lambda row: (row.node.name,),
)
