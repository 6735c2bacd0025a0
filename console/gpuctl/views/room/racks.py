"""The table of racks, and the strip that shows a hot aisle."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from rich.text import Text

from gpuctl.findings.room.racks import racks_of
from gpuctl.model.finding import Finding
from gpuctl.model.hostlist import fold
from gpuctl.model.node import Node
from gpuctl.model.readings import HOST, Array
from gpuctl.model.snapshot import Snapshot
from gpuctl.views import look, trouble, units
from gpuctl.views.listing import FILTER_ONLY, Column, Listing
from gpuctl.views.pages.drawings import Drawing
from gpuctl.views.totals import gpu_values, highest, mean, total
from gpuctl_widgets.columns import Heading

_ABOUT_HEAT = ("rack-hot", "inlet-hot", "fan-failed", "disk-hot", "hw-slowdown")
_BLOCKS = "▁▂▃▄▅▆▇█"


class RackRow(NamedTuple):
    name: str | None
    nodes: list[Node]
    node: Node
    """The one with the warmest air, which Enter opens."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(node.name for node in self.nodes)

    @property
    def live(self) -> list[Node]:
        return [node for node in self.nodes if node.reach == "ok"]


def _hosts(snapshot: Snapshot, reading: str, nodes: list[Node]) -> Array:
    rows = [node.rows.host for node in nodes]
    return np.where(
        snapshot.arrays.live_hosts[rows], snapshot.arrays.host[rows, HOST.column[reading]], np.nan
    )


def _rows(snapshot: Snapshot) -> list[RackRow]:
    return [
        RackRow(name, nodes, nodes[int(np.nan_to_num(_hosts(snapshot, "inlet_temp_c", nodes)).argmax())])
        for name, nodes in racks_of(snapshot).items()
    ]


def _of_gpus(
    combine: Callable[[Array], float | None], name: str
) -> Callable[[Snapshot, RackRow], float | None]:
    return lambda s, row: combine(gpu_values(s, name, [gpu for node in row.live for gpu in node.rows.gpus]))


def _node_power(snapshot: Snapshot, row: RackRow) -> float | None:
    """Only if every node that is read has a meter: a part would pass for the whole."""
    watts = _hosts(snapshot, "node_power_w", row.live)
    return None if np.isnan(watts).any() else total(watts)


def _heat_findings(snapshot: Snapshot, nodes: list[Node]) -> list[Finding]:
    found = {one.id for node in nodes for one in snapshot.node_findings(node.name) if one.rule in _ABOUT_HEAT}
    return [finding for finding in snapshot.findings if finding.id in found] if found else []


RACKS = Listing[RackRow](
    "racks",
    (
        Column("name", "RACK", lambda _, row: row.name, 8),
        Column("nodes_total", "NODES", lambda _, row: len(row.nodes), 5, "number", priority=4),
        Column("nodes_live", "LIVE", lambda _, row: len(row.live), 4, "number", priority=5),
        Column(
            "inlet_temp_c",
            "INLET",
            lambda s, row: highest(_hosts(s, "inlet_temp_c", row.nodes)),
            5,
            "number",
            units.celsius,
        ),
        Column("temp_c", "GPU TEMP", _of_gpus(highest, "temp_c"), 8, "number", units.celsius, priority=2),
        Column("util_pct", "UTIL", _of_gpus(mean, "util_pct"), 4, "number", units.percent, priority=5),
        Column("gpu_power_w", "GPU POWER", _of_gpus(total, "power_w"), 9, "number", units.watts, priority=1),
        Column("node_power_w", "NODE POWER", _node_power, 10, "number", units.watts, priority=3),
        Column(
            "finding",
            "FINDING",
            lambda s, row: trouble.headline(_heat_findings(s, row.nodes)),
            14,
            style=lambda s, row: trouble.headline_style(_heat_findings(s, row.nodes)),
            priority=2,
            grows=True,
        ),
        Column("node", "NAMES", lambda _, row: row.names, 12, "hosts", fold, priority=FILTER_ONLY),
    ),
    rows=_rows,
    key=lambda row: row.name or "",
    nodes=lambda row: row.names,
)


class Scale(NamedTuple):
    of: str
    low: int
    high: int

    def __str__(self) -> str:
        return f"{self.of}, {_BLOCKS[0]} {self.low} to {_BLOCKS[-1]} {self.high}°C"


_INLET, _GPUS = Scale("inlet air", 18, 39), Scale("hottest GPU", 30, 90)


def heat_scale(snapshot: Snapshot) -> Scale:
    """One for all racks, so that they can be compared: inlet air where most nodes have a sensor."""
    inlets = snapshot.arrays.host[snapshot.arrays.live_hosts, HOST.column["inlet_temp_c"]]
    return _INLET if 2 * np.isfinite(inlets).sum() > len(inlets) else _GPUS


def _strip(snapshot: Snapshot, row: RackRow, width: int) -> Text:
    """A cell for each node. Where they do not fit, a cell shows the hottest of its neighbours."""
    scale = heat_scale(snapshot)
    heats = _hosts(snapshot, "inlet_temp_c", row.nodes)
    if scale is _GPUS:
        hottest = _of_gpus(highest, "temp_c")
        heats = np.array([hottest(snapshot, row._replace(nodes=[node])) for node in row.nodes], dtype=float)
    share, room = math.ceil(len(heats) / max(1, width)), width // len(heats)
    strip = Text()
    for at in range(0, len(heats), share):
        heat = highest(heats[at : at + share])
        if heat is None:
            strip.append("·".ljust(4 if room >= 4 else 1), look.FAINT)
            continue
        level = round((len(_BLOCKS) - 1) * min(1, max(0, (heat - scale.low) / (scale.high - scale.low))))
        style = trouble.headline_style(_heat_findings(snapshot, row.nodes[at : at + share]))
        strip.append(_BLOCKS[level], style or look.ACCENT)
        if room >= 4:
            strip.append(f"{heat:<3.0f}", style or look.FAINT)
    return strip


HEAT_STRIP = Drawing[RackRow]("name", Heading("BY NODE", least=16, width=64), _strip)
