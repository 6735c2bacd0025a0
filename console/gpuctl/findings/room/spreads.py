"""How like nodes are set up: for each setting, who has which value, and which value is the usual one."""

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from gpuctl.findings.peers import Hardware, hardware_of
from gpuctl.findings.thresholds import Thresholds
from gpuctl.model.gpu import GpuState
from gpuctl.model.node import Node
from gpuctl.model.report import NodeReport
from gpuctl.model.snapshot import Snapshot


def _switch(on: bool | None) -> str | None:
    return None if on is None else "on" if on else "off"


GPU_SETTINGS: dict[str, Callable[[GpuState], str | None]] = {
    "ECC mode": lambda gpu: _switch(gpu.ecc.enabled if gpu.ecc else None),
    "power limit": lambda gpu: None if gpu.power_limit_w is None else f"{gpu.power_limit_w:.0f} W",
    "VBIOS": lambda gpu: gpu.vbios,
    "persistence mode": lambda gpu: _switch(gpu.persistence),
}


class Spread(NamedTuple):
    hardware: Hardware
    setting: str
    holders: dict[str, list[Node]]
    """By value, the commonest first. A node whose GPUs differ has a value such as `off + on`."""
    usual: str | None
    """`None` where the nodes are too few, or too evenly split, for any to be the odd one."""


def spreads(snapshot: Snapshot, thresholds: Thresholds) -> list[Spread]:
    # Nearly all nodes are alike, so their settings are written out once for each kind.
    kinds: dict[tuple[Hardware, Hashable], list[Node]] = {}
    for node in snapshot.nodes.values():
        if node.reach == "ok" and node.report.nvml.status == "ok" and node.report.gpus:
            kinds.setdefault((hardware_of(node), _likeness(node.report)), []).append(node)
    found: dict[tuple[Hardware, str], dict[str, list[Node]]] = {}
    for (hardware, _), nodes in kinds.items():
        for setting, value in _settings(nodes[0].report).items():
            if value:
                found.setdefault((hardware, setting), {}).setdefault(value, []).extend(nodes)
    return [_spread(hardware, setting, holders, thresholds) for (hardware, setting), holders in found.items()]


def _spread(hardware: Hardware, setting: str, holders: dict[str, list[Node]], limits: Thresholds) -> Spread:
    holders = dict(sorted(holders.items(), key=lambda pair: -len(pair[1])))
    commonest, nodes = next(iter(holders.items()))
    enough = max(limits.drift_peers, limits.drift_share * sum(map(len, holders.values())))
    return Spread(hardware, setting, holders, commonest if len(nodes) >= enough else None)


def _likeness(report: NodeReport) -> Hashable:
    """Everything that `_settings` reads, in a form that is quick to make."""
    host = report.host
    gpus = {
        (gpu.vbios, gpu.power_limit_w, gpu.persistence, gpu.ecc and gpu.ecc.enabled) for gpu in report.gpus
    }
    cards = {(port.board_id, port.firmware) for port in report.ports}
    return host.driver, host.cuda, host.kernel, frozenset(gpus), frozenset(cards)


def _settings(report: NodeReport) -> dict[str, str | None]:
    settings = {"driver": report.host.driver, "CUDA": report.host.cuda}
    settings |= {name: _all_of(map(read, report.gpus)) for name, read in GPU_SETTINGS.items()}
    settings["kernel"] = report.host.kernel
    for board in dict.fromkeys(port.board_id for port in report.ports):
        firmware = _all_of(port.firmware for port in report.ports if port.board_id == board)
        settings[f"NIC firmware ({board})" if board else "NIC firmware"] = firmware
    return settings


def _all_of(values: Iterable[str | None]) -> str:
    return " + ".join(sorted(set(filter(None, values))))
