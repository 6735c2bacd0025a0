"""Nodes that are set up otherwise than their peers. Those that differ in the same way are one finding."""

import zlib
from collections.abc import Iterator

from gpuctl.findings.room.spreads import GPU_SETTINGS, Spread, spreads
from gpuctl.findings.thresholds import Thresholds
from gpuctl.findings.wording import shortened, titled
from gpuctl.model.finding import Finding, GpuRef
from gpuctl.model.hostlist import fold
from gpuctl.model.node import Node
from gpuctl.model.snapshot import Snapshot
from gpuctl.model.text import natural_key

# These slow or break a job that spans odd and usual nodes. The rest are worth knowing.
_HARMFUL = ("driver", "ECC mode", "power limit")

_Oddity = tuple[Spread, str]


def drift_findings(snapshot: Snapshot, thresholds: Thresholds) -> Iterator[Finding]:
    by_node: dict[str, list[_Oddity]] = {}
    for spread in spreads(snapshot, thresholds):
        for value, nodes in spread.holders.items():
            for node in nodes if spread.usual not in (None, value) else ():
                by_node.setdefault(node.name, []).append((spread, value))
    alike: dict[str, list[Node]] = {}
    for name in sorted(by_node, key=natural_key):
        likeness = ascii(sorted((str(one.hardware), one.setting, value) for one, value in by_node[name]))
        alike.setdefault(likeness, []).append(snapshot.nodes[name])
    for likeness, nodes in alike.items():
        yield _finding(f"drift:{zlib.crc32(likeness.encode()):08x}", nodes, by_node[nodes[0].name])


def _finding(id: str, nodes: list[Node], oddities: list[_Oddity]) -> Finding:
    names = tuple(node.name for node in nodes)
    first = min((spread.setting for spread, _ in oddities), key=lambda setting: setting not in _HARMFUL)
    more = f" and {len(oddities) - 1} more differ" if len(oddities) > 1 else " differs"
    odd = f"{fold(names)} {'has' if len(names) == 1 else 'have'}"
    lines = [
        f"{one.setting}: {len(one.holders[one.usual or '']):,} nodes have {one.usual}, {odd} {value}"
        for one, value in oddities
    ]
    return Finding(
        id=id,
        rule="drift",
        severity="warning" if first in _HARMFUL else "info",
        title=titled(f"{first.partition(' (')[0]}{more} from peers"),
        remedy="inspect",
        next_step="Bring it in line with its peers, unless it differs on purpose.",
        nodes=names,
        gpus=tuple(gpu for node in nodes for gpu in _odd_gpus(node, oddities)),
        jobs=tuple(dict.fromkeys(job for node in nodes for job in node.jobs)),
        evidence=shortened([*lines, f"Its peers are the nodes with {oddities[0][0].hardware}"]),
    )


def _odd_gpus(node: Node, oddities: list[_Oddity]) -> Iterator[GpuRef]:
    usual = {
        one.setting: (one.usual or "").split(" + ") for one, _ in oddities if one.setting in GPU_SETTINGS
    }
    for gpu in node.report.gpus:
        if any(GPU_SETTINGS[setting](gpu) not in (None, *values) for setting, values in usual.items()):
            yield GpuRef(node.name, gpu.index, gpu.pci, gpu.uuid)
