"""What is usual for each rail: the port of one name on all nodes of the same hardware."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from gpuctl.findings.peers import Hardware, hardware_of
from gpuctl.findings.scheduler import expected_away
from gpuctl.model.node import Node
from gpuctl.model.port import PortState
from gpuctl.model.snapshot import Snapshot

T = TypeVar("T")


class Look(NamedTuple):
    """All that is compared between peers."""

    state: str
    rate_gbps: float | None
    width: int | None
    mtu: int | None
    netdev_up: bool | None
    gid_index: int | None
    """Of the first RoCE v2 address; -1 if there is none."""


def look_of(port: PortState) -> Look:
    return Look(*bare_look(port))


def bare_look(port: PortState) -> tuple[str, float | None, int | None, int | None, bool | None, int | None]:
    """Equal to its `Look`, and several times quicker to make."""
    gid = None if port.gids is None else port.gids[0].index if port.gids else -1
    return port.state, port.rate_gbps, port.width, port.mtu, port.netdev_up, gid


class Rail:
    def __init__(self) -> None:
        self.looks: Counter[Look] = Counter()

    def norm(self, share: float) -> Look | None:
        """The look of a port that is up, if so many have it that no other can count as usual."""
        look, count = self.looks.most_common(1)[0]
        total = self.looks.total()
        return look if look.state == "active" and total - count < share * (total - 1) else None

    def peers(self, port: PortState, of: Callable[[Look], T | None]) -> Counter[T]:
        """One trait of the other nodes' ports, where they have it."""
        counts: Counter[T] = Counter()
        own = look_of(port)
        for look, count in self.looks.items():
            if (trait := of(look)) is not None:
                counts[trait] += count - (look == own)
        return +counts


def rails_of(nodes: Iterable[Node]) -> dict[tuple[str, int], Rail]:
    seen = Counter(
        (port.device, port.port, bare_look(port))
        for node in nodes
        for port in node.report.ports
        if not port.virtual
    )
    rails: dict[tuple[str, int], Rail] = {}
    for (device, number, look), count in seen.items():
        rails.setdefault((device, number), Rail()).looks[Look(*look)] = count
    return rails


def peer_groups(snapshot: Snapshot) -> list[list[Node]]:
    """The nodes that have reported ports, by hardware."""
    groups: dict[Hardware, list[Node]] = {}
    for node in snapshot.nodes.values():
        if node.report.ports and (node.reach == "ok" or not expected_away(node)):
            groups.setdefault(hardware_of(node), []).append(node)
    return list(groups.values())
