"""Whether a node's NICs can read and write GPU memory directly, and if not, why."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from gpuctl.findings.fabric.node_finding import node_finding
from gpuctl.findings.fabric.rails import peer_groups
from gpuctl.findings.sign import gpu_name
from gpuctl.findings.thresholds import Thresholds
from gpuctl.model.a3 import A3, MEGA, a3_of
from gpuctl.model.finding import Finding
from gpuctl.model.interconnect import Datapath, PciDevice
from gpuctl.model.node import Node
from gpuctl.model.snapshot import Snapshot

DMABUF_KERNEL = (5, 12)


class GpuDirect(NamedTuple):
    verdict: Literal["yes", "slow", "no", "unknown"]
    reasons: tuple[str, ...]
    """How it works, or what stops or slows it."""
    unchecked: tuple[str, ...] = ()


def gpudirect(node: Node) -> GpuDirect:
    inside = node.report.interconnect
    if inside.peermem is None:
        return GpuDirect("unknown", ("the inside of the node has not been read",))
    if (a3 := a3_of(node)) and not a3.roce_ports:
        lacking = tuple(datapath_lacks(a3, inside.datapath))
        return (
            GpuDirect("no", lacking)
            if lacking
            else GpuDirect("yes", (f"by {a3.network}, which is not RDMA",))
        )
    live = {port.pci for port in node.report.ports if port.rdma and port.state == "active"}
    if not live or not node.report.gpus:
        return GpuDirect("no", ("it has no GPU" if live else "no RDMA port is up",))
    if not (route := _route(node)):
        return GpuDirect("no", (f"nvidia_peermem is not loaded, and {_why_no_dmabuf(node)}",))
    gpus = inside.of_kind("gpu")
    nics = [nic for nic in inside.of_kind("nic") if nic.pci in live]
    if inside.virtual_machine:
        return GpuDirect("yes", (route,), ("the PCIe path, which the hypervisor hides",))
    unchecked = ("ACS, which only root can read",) * any(
        one.acs is None and one.switches for one in gpus + nics
    )
    if brakes := tuple(_brakes(node, gpus, nics)):
        return GpuDirect("slow", brakes, unchecked)
    return GpuDirect("yes", (route,), unchecked)


def datapath_lacks(a3: A3, datapath: Datapath | None) -> Iterator[str]:
    if a3 is MEGA and datapath:
        if not datapath.import_helper:
            yield "/dev/dmabuf_import_helper is missing: the import-helper module is not loaded"
        if datapath.apertures == 0:
            yield "/dev/aperture_devices is missing or empty"


def _route(node: Node) -> str | None:
    if node.report.interconnect.peermem:
        return "through the peer-memory module"
    return None if _why_no_dmabuf(node) else "through DMA-BUF"


def _why_no_dmabuf(node: Node) -> str | None:
    if not node.report.interconnect.open_driver:
        return "DMA-BUF needs NVIDIA's open kernel module"
    release = re.match(r"(\d{1,4})\.(\d{1,4})", node.report.host.kernel or "")
    if release and tuple(map(int, release.groups())) < DMABUF_KERNEL:
        return f"DMA-BUF needs Linux 5.12, not {release[0]}"
    return None


def _brakes(node: Node, gpus: list[PciDevice], nics: list[PciDevice]) -> Iterator[str]:
    if any(device.acs for device in gpus + nics):
        yield "ACS on its PCIe switches sends the traffic round by the CPU"
    if any(nic.translated for nic in nics):
        yield "the IOMMU translates the NICs' DMA, which can break it too: boot with iommu=pt"
    shared = {switch for nic in nics for switch in nic.switches}
    if any(gpu.switches for gpu in gpus):
        far = [gpu_name(node, gpu.pci) for gpu in gpus if shared.isdisjoint(gpu.switches)]
        if far:
            yield f"no NIC that is up shares a PCIe switch with {', '.join(far)}"


def gpudirect_findings(snapshot: Snapshot, thresholds: Thresholds) -> Iterator[Finding]:
    """A site may do without it, so only a node that lacks what its peers have is at fault."""
    for peers in peer_groups(snapshot):
        read = [node for node in peers if node.report.interconnect.open_driver is not None]
        lacking = [node for node in read if not _route(node)]
        able = len(read) - len(lacking)
        if not able or able < thresholds.port_peer_share * (len(read) - 1):
            continue
        for node in lacking:
            if node.report.interconnect.settled and any(port.rdma for port in node.report.ports):
                yield node_finding(
                    node,
                    "gpudirect-off",
                    "warning",
                    "GPUDirect RDMA cannot work",
                    "run `modprobe nvidia_peermem` on the node",
                    [*gpudirect(node).reasons, f"It can work on {able:,} of {len(read) - 1:,} peers"],
                )
