"""The table of links inside nodes: each GPU's, NIC's and switch's PCIe link, and each GPU's NVLinks."""

from typing import NamedTuple

from gpuctl.findings.fabric.pcie import device_name, gpu_link_limits, link_text
from gpuctl.model.finding import Finding
from gpuctl.model.gpu import GpuState
from gpuctl.model.interconnect import PciDevice
from gpuctl.model.node import Node
from gpuctl.model.snapshot import Snapshot
from gpuctl.views import trouble, units
from gpuctl.views.listing import NODE_AGE, Column, Listing, node_is_old, reading


class LinkRow(NamedTuple):
    node: Node
    device: PciDevice

    @property
    def gpu(self) -> GpuState | None:
        return next((gpu for gpu in self.node.report.gpus if gpu.pci == self.device.pci), None)

    @property
    def limits(self) -> tuple[int | None, int | None]:
        return (
            gpu_link_limits(self.node, gpu)
            if (gpu := self.gpu)
            else (self.device.gen_max, self.device.width_max)
        )

    def link(self, snapshot: Snapshot) -> tuple[float | None, float | None]:
        """Its generation and width now."""
        if gpu := self.gpu:
            readings = snapshot.gpu(self.node, self.node.report.gpus.index(gpu)).readings
            return readings.pcie_gen, readings.pcie_width
        return self.device.gen, self.device.width

    def findings(self, snapshot: Snapshot) -> list[Finding]:
        name, pci = self.node.name, self.device.pci
        ports = (port for port in self.node.report.ports if port.pci == pci)
        of_ports = [
            one for port in ports for one in trouble.port_findings(snapshot, name, port.device, port.port)
        ]
        return trouble.gpu_findings(snapshot, name, pci) + of_ports


def _aer(name: str, heading: str, priority: int) -> Column[LinkRow]:
    return reading(
        f"aer_{name}", heading, lambda _, row: (row.device.errors or {}).get(name), 5, units.whole, priority
    )


def _nvlinks_up(_: Snapshot, row: LinkRow) -> int | None:
    return sum(link.up is True for link in gpu.nvlinks) if (gpu := row.gpu) and gpu.nvlinks else None


def _nvlink_errors(_: Snapshot, row: LinkRow) -> int | None:
    counts = [count for link in (row.gpu.nvlinks if row.gpu else ()) for count in link.errors.values()]
    return sum(counts) if counts else None


LINKS = Listing[LinkRow](
    "links",
    (
        Column("node", "NODE", lambda _, row: row.node.name, 12, "hosts", grows=True),
        Column("device", "DEVICE", lambda _, row: device_name(*row), 8),
        Column("kind", "KIND", lambda _, row: row.device.kind, 8, priority=4),
        Column("pci", "PCI", lambda _, row: row.device.pci, 12, priority=4),
        Column("numa", "NUMA", lambda _, row: row.device.numa, 4, "number", priority=2),
        Column("under", "UNDER", lambda _, row: row.device.switches[:1], 12, priority=5),
        Column("link", "LINK", lambda s, row: link_text(*row.link(s)) or None, 8, old=node_is_old),
        Column("best", "BEST", lambda _, row: link_text(*row.limits) or None, 8, priority=1),
        _aer("correctable", "CORR", 2),
        _aer("nonfatal", "NONFATAL", 3),
        _aer("fatal", "FATAL", 3),
        reading("nvlinks_up", "NVLINKS", _nvlinks_up, 7, units.whole, 1),
        reading("nvlink_errors", "NVERRORS", _nvlink_errors, 8, units.whole, 3),
        Column(
            "finding",
            "FINDING",
            lambda s, row: trouble.headline(row.findings(s)),
            14,
            style=lambda s, row: trouble.headline_style(row.findings(s)),
            priority=2,
            grows=True,
        ),
        NODE_AGE,
    ),
    rows=lambda snapshot: [
        LinkRow(node, device)
        for node in snapshot.nodes.values()
        for device in node.report.interconnect.devices
    ],
    key=lambda row: f"{row.node.name}:{row.device.pci}",
    nodes=lambda row: (row.node.name,),
)
