"""Google Cloud's A3 machines: the network that each should have, and how a node is known to be one."""

import re
from typing import NamedTuple

from gpuctl.model.node import Node


class A3(NamedTuple):
    name: str
    label: str
    """What the machine type starts with, without its dashes."""
    network: str
    mtu: int
    gvnics: int
    """At least, with the host's."""
    interfaces: tuple[str, ...] = ()
    """As Cluster Toolkit's images name them."""
    roce_ports: int = 0


def _interfaces(*buses: int) -> tuple[str, ...]:
    return ("enp0s12", *(f"enp{bus}s0" for bus in buses))


HIGH = A3("A3 High", "a3high", "TCPX", 8244, 5, _interfaces(6, 12, 134, 140))
MEGA = A3("A3 Mega", "a3mega", "TCPXO", 8244, 9, _interfaces(6, 7, 13, 14, 134, 135, 141, 142))
ULTRA = A3("A3 Ultra", "a3ultra", "RoCE", 8896, 1, roce_ports=8)


def a3_of(node: Node) -> A3 | None:
    """Google's DMI names no machine type, so labels tell it, or else the GPUs and NICs.

    A node with no label and no GPU network may have been made without one, and so is none of them.
    """
    report = node.report
    if report.cloud.provider != "google" or len(report.gpus) < 7:
        return None
    labels = (*node.scheduled.features, *node.scheduled.partitions) if node.scheduled else ()
    words = re.sub("[-_]", "", " ".join((*labels, node.name))).lower()
    if len(labelled := [kind for kind in (HIGH, MEGA, ULTRA) if kind.label in words]) == 1:
        return labelled[0]
    model = next((gpu.name for gpu in report.gpus if gpu.name), "")
    kinds = [port.kind for port in report.ports]
    if "H200" in model:
        return ULTRA if "roce" in kinds else None
    if "H100" not in model or kinds.count("gvnic") <= 2:
        return None
    datapath = report.interconnect.datapath
    return MEGA if kinds.count("gvnic") > HIGH.gvnics or (datapath and datapath.apertures) else HIGH
