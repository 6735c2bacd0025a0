"""The table of settings: a row for each value that some of a kind of node have."""

from typing import NamedTuple

from gpuctl.findings.room.spreads import Spread, spreads
from gpuctl.findings.thresholds import Thresholds
from gpuctl.model.hostlist import fold
from gpuctl.model.node import Node
from gpuctl.model.snapshot import Snapshot
from gpuctl.views import look, units
from gpuctl.views.listing import Column, Listing


class DriftRow(NamedTuple):
    spread: Spread
    value: str

    @property
    def nodes(self) -> list[Node]:
        return self.spread.holders[self.value]

    @property
    def node(self) -> Node:
        return self.nodes[0]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(node.name for node in self.nodes)

    @property
    def standing(self) -> str:
        if len(self.spread.holders) == 1:
            return "all"
        if self.spread.usual is None:
            return "split"
        return "usual" if self.value == self.spread.usual else "odd"


def _rows(snapshot: Snapshot) -> list[DriftRow]:
    found = spreads(snapshot, Thresholds(**snapshot.thresholds))
    ordered = sorted(found, key=lambda one: (len(one.holders) == 1, not one.usual))
    return [DriftRow(spread, value) for spread in ordered for value in spread.holders]


def _style(_: Snapshot, row: DriftRow) -> str:
    return look.WARNING if row.standing == "odd" else look.PLAIN


DRIFT = Listing[DriftRow](
    "drift",
    (
        Column("setting", "SETTING", lambda _, row: row.spread.setting, 12, grows=True),
        Column("value", "VALUE", lambda _, row: row.value, 14, style=_style, grows=True),
        Column("standing", "IS", lambda _, row: row.standing, 5, style=_style),
        Column("count", "COUNT", lambda _, row: len(row.nodes), 5, "number", units.whole),
        Column("node", "NODES", lambda _, row: row.names, 16, "hosts", fold, grows=True),
        Column("hardware", "HARDWARE", lambda _, row: str(row.spread.hardware), 16, priority=2, grows=True),
    ),
    rows=_rows,
    key=lambda row: f"{row.spread.hardware}:{row.spread.setting}:{row.value}",
    nodes=lambda row: row.names,
)
