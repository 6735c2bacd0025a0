"""What can be wrong with one port. Many are uncabled or slower by design, so its peers often decide."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from gpuctl.findings.fabric.error_limits import PORT_LIMITS, excesses
from gpuctl.findings.fabric.flaps import Flaps, flaps_of
from gpuctl.findings.fabric.rails import Look, Rail, look_of
from gpuctl.findings.thresholds import Thresholds
from gpuctl.model.a3 import a3_of
from gpuctl.model.finding import Severity
from gpuctl.model.node import Node
from gpuctl.model.port import PortState
from gpuctl.model.snapshot import Snapshot

N = TypeVar("N", bound=float)

FEWEST_SIBLINGS = 3


class Fault(NamedTuple):
    port: PortState
    rule: str
    severity: Severity
    state: str
    """Follows `port mlx5_2/1 is`."""
    why: str


class Examiner:
    """Of the ports of one node."""

    def __init__(self, snapshot: Snapshot, node: Node, thresholds: Thresholds) -> None:
        self._snapshot = snapshot
        self._node = node
        self._thresholds = thresholds

    def fault(self, port: PortState, rail: Rail) -> Fault | None:
        """Only the worst: a port that flaps is also down at times, and logs errors."""
        flaps = flaps_of(self._snapshot, self._node, port, self._thresholds)
        if flaps and flaps.verdict == "flapping":
            return Fault(port, "port-flapping", self._gravity(port), "flapping", flaps.evidence)
        if port.state == "down":
            return self._down(port, rail)
        if port.state == "init":
            why = f"is init{_physically(port)}; no subnet manager has configured it"
            return Fault(port, "port-init", "warning", "stuck in INIT", why)
        if port.state != "active":
            return None
        if slow := self._narrow(port, rail) or self._slow(port, rail):
            return slow
        if errors := "; ".join(excesses(port.rises, PORT_LIMITS)):
            return Fault(port, "port-errors", "warning", "getting errors", f"is up, but {errors}")
        return self._misconfigured(port, rail) or _unsteady(port, flaps)

    def _gravity(self, port: PortState) -> Severity:
        """Beside RDMA ports, a plain one carries no traffic between GPUs."""
        return (
            "critical" if port.rdma or not any(other.rdma for other in self._node.report.ports) else "warning"
        )

    def _down(self, port: PortState, rail: Rail) -> Fault | None:
        states = rail.peers(port, lambda look: look.state)
        up, peers = states["active"], states["active"] + states["down"]
        switched_off = port.phys_state == "Disabled" and peers and not up
        if up and (port.has_been_up or up >= self._thresholds.port_peer_share * peers):
            why = f"it is up on {up:,} of {peers:,} peers"
        elif port.has_been_up and not switched_off and (port.rdma or port.phys_state != "Disabled"):
            why = "it has been up before"
        elif port.key in self._node.place.cables and not switched_off:
            why = "the cable map has a cable in it"
        elif a3 := a3_of(self._node):
            why = f"an {a3.name} uses all of its NICs"
        elif peers or not port.rdma:
            return None
        else:
            why = f"is down{_physically(port)}; it may be uncabled: there is no peer to compare with"
            return Fault(port, "port-down", "info", "down, maybe uncabled", why)
        return Fault(port, "port-down", self._gravity(port), "down", f"is down{_physically(port)}; {why}")

    def _narrow(self, port: PortState, rail: Rail) -> Fault | None:
        """Two lanes are right for a split cable. Ethernet has lanes only as its driver's guess."""
        if port.link_layer != "infiniband" or not port.width:
            return None
        usual, whose = self._usual(port, rail, lambda look: look.width) or (0, "")
        if not whose:
            usual, whose = self._siblings_width(port), "the node's other cards of its model"
        if usual <= port.width and port.width > 1:
            return None
        if usual <= port.width:
            usual, whose = 4, "a whole cable"
        share = "half width" if usual == 2 * port.width else f"{port.width}X of {usual}X"
        why = f"is {port.width}X wide{_at(port)}, against {usual}X on {whose}"
        return Fault(port, "port-degraded", "warning", f"at {share}", why)

    def _siblings_width(self, port: PortState) -> int:
        """Only a lone exception counts: storage and compute cards can be one model with different cables."""
        widths = [
            other.width or 0
            for other in self._node.report.ports
            if other is not port and (other.board_id, other.state) == (port.board_id, "active")
        ]
        return min(widths) if len(widths) >= FEWEST_SIBLINGS else 0

    def _slow(self, port: PortState, rail: Rail) -> Fault | None:
        usual = self._usual(port, rail, lambda look: look.rate_gbps)
        if not usual or not port.rate_gbps or port.rate_gbps >= usual[0]:
            return None
        why = f"is up{_at(port)}, against {usual[0]:g} Gb/s on {usual[1]}"
        return Fault(port, "port-degraded", "warning", f"at {port.rate_gbps:g} of {usual[0]:g} Gb/s", why)

    def _misconfigured(self, port: PortState, rail: Rail) -> Fault | None:
        def fault(state: str, why: str) -> Fault:
            return Fault(port, "port-config", "warning", state, why)

        own = look_of(port)
        if port.netdev_up is False and (up := self._usual(port, rail, lambda look: look.netdev_up)) and up[0]:
            return fault("without its interface", f"has {port.netdev} down, which is up on {up[1]}")
        gid = self._usual(port, rail, lambda look: look.gid_index)
        if gid and gid[0] >= 0 and own.gid_index == -1:
            return fault("without an address", f"has no RoCE v2 address, unlike {gid[1]}")
        if gid and gid[0] >= 0 and own.gid_index not in (None, gid[0]) and self._outnumbered(port, rail):
            why = f"has its RoCE v2 address at index {own.gid_index}, against {gid[0]} on {gid[1]}"
            return fault("at another GID index", f"{why}, which breaks a fixed NCCL_IB_GID_INDEX")
        mtu = self._usual(port, rail, lambda look: look.mtu)
        if port.mtu and mtu and port.mtu < mtu[0] and not a3_of(self._node):
            return fault(f"at MTU {port.mtu}", f"has MTU {port.mtu}, against {mtu[0]} on {mtu[1]}")
        return None

    @staticmethod
    def _outnumbered(port: PortState, rail: Rail) -> bool:
        """No index is better than another, so only a minority is wrong."""
        indices = rail.peers(port, lambda look: look.gid_index)
        return max(indices.values()) > indices[look_of(port).gid_index or 0] + 1

    def _usual(self, port: PortState, rail: Rail, of: Callable[[Look], N | None]) -> tuple[N, str] | None:
        """The best that enough of the peers that are up have, and how many they are."""
        counts = rail.peers(port, lambda look: of(look) if look.state == "active" else None)
        enough = self._thresholds.port_peer_share * counts.total()
        if not (common := [trait for trait, count in counts.items() if count >= enough]):
            return None
        return max(common), f"{counts[max(common)]:,} of {counts.total():,} peers"


def _unsteady(port: PortState, flaps: Flaps | None) -> Fault | None:
    if flaps is None:
        return None
    if flaps.verdict == "bounced":
        return Fault(port, "port-flapping", "warning", "up again after a drop", flaps.evidence)
    return Fault(port, "port-flapping", "info", "often down since boot", flaps.evidence)


def _physically(port: PortState) -> str:
    return f" ({port.phys_state})" if port.phys_state else ""


def _at(port: PortState) -> str:
    return f" at {port.rate_gbps:g} Gb/s" if port.rate_gbps else ""
