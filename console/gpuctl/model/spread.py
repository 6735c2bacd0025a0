"""Which switches or racks a job's nodes are on, and how few could have held them."""

from collections import Counter
from functools import lru_cache
from itertools import accumulate
from typing import Literal, get_args

from msgspec import Struct

from gpuctl.model.node import Node
from gpuctl.model.scheduling import Job
from gpuctl.model.snapshot import Snapshot
from gpuctl.model.text import natural_key

Level = Literal["switch", "rack"]


class Share(Struct, frozen=True):
    name: str
    nodes: tuple[str, ...]
    size: int
    """The nodes there that the job could have had, its own included."""


class Spread(Struct, frozen=True):
    level: Level
    shares: tuple[Share, ...]
    """The fullest first."""
    fewest: int
    """That could hold the placed nodes if the cluster were empty. Nodes out of view can only lower it."""
    unplaced: tuple[str, ...] = ()

    @property
    def too_wide(self) -> bool:
        return len(self.shares) > self.fewest


def spread_of(snapshot: Snapshot, job: Job, level: Level) -> Spread | None:
    """`None` if none of its nodes has a known place at that level."""
    groups: dict[str, list[str]] = {}
    unplaced = []
    for name in job.nodes:
        if (node := snapshot.nodes.get(name)) and (group := _group(node, level)):
            groups.setdefault(group, []).append(name)
        else:
            unplaced.append(name)
    if not groups:
        return None
    makes = {_make(snapshot.nodes[name]) for names in groups.values() for name in names}
    partitions = set((job.partition or "").split(","))
    sizes: Counter[str] = Counter()
    for (at, group, make, served), count in _census(_Fleet(snapshot)).items():
        if at == level and make in makes and not partitions.isdisjoint(served):
            sizes[group] += count
    sizes |= Counter({group: len(names) for group, names in groups.items()})
    placed = sum(map(len, groups.values()))
    fewest = 1 + sum(held < placed for held in accumulate(sorted(sizes.values(), reverse=True)))
    order = sorted(groups, key=lambda group: (-len(groups[group]), natural_key(group)))
    return Spread(
        level, tuple(Share(one, tuple(groups[one]), sizes[one]) for one in order), fewest, tuple(unplaced)
    )


def _group(node: Node, level: Level) -> str | None:
    return node.switch if level == "switch" else node.rack


def _make(node: Node) -> tuple[str | None, ...]:
    return tuple(gres.type for gres in node.scheduled.gres) if node.scheduled else ()


class _Fleet:
    """A snapshot as a key, so that the jobs of one are placed without counting its nodes for each."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.nodes = snapshot.nodes

    def __hash__(self) -> int:
        return id(self.nodes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Fleet) and self.nodes is other.nodes


@lru_cache(maxsize=1)
def _census(fleet: _Fleet) -> Counter[tuple[Level, str, tuple[str | None, ...], tuple[str, ...]]]:
    return Counter(
        (level, group, _make(node), node.scheduled.partitions)
        for node in fleet.nodes.values()
        for level in get_args(Level)
        if node.scheduled and (group := _group(node, level))
    )
