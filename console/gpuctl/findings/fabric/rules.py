"""The fabric's rules, by how often they have to run, and their names."""

from gpuctl.findings.fabric.a3 import a3_findings, datapath_findings
from gpuctl.findings.fabric.gpudirect import gpudirect_findings
from gpuctl.findings.fabric.nvlink import nvlink_findings
from gpuctl.findings.fabric.pauses import pause_findings
from gpuctl.findings.fabric.pcie import bus_findings, gpu_link_findings
from gpuctl.findings.ports import port_findings, saturation_findings

NODE_RULES = (nvlink_findings, bus_findings, saturation_findings, a3_findings)
PEER_RULES = (port_findings, gpudirect_findings, datapath_findings)
FLEET_RULES = (pause_findings, gpu_link_findings)

RULES = {
    "port-down": "A port is down that should be up.",
    "port-init": "An InfiniBand port has a link, but no subnet manager has configured it.",
    "port-flapping": "A port's link keeps going down. Only `warning` after one or two drops.",
    "port-degraded": "A port's link is narrower or slower than its peers'.",
    "port-errors": "A port's error counter rose past its limit.",
    "port-config": "A port's MTU, RoCE address or interface is not as on its peers.",
    "switch-fault": "Most nodes of one switch have the same trouble with a port.",
    "pfc-storm": "RoCE ports are paused, or pause their switch, for most of the time.",
    "nic-missing": "A node has fewer NICs than its peers or its machine type.",
    "nvlink-down": "A GPU has fewer NVLinks up than it should.",
    "nvlink-errors": "An NVLink's error counter rose past its limit.",
    "fabric-manager": "Fabric Manager is not running, or GPUs have not registered with it.",
    "pcie-degraded": "A busy GPU's PCIe link is narrower or slower than both ends allow.",
    "pcie-path-degraded": "So is the link of an RDMA card, or of a PCIe switch above one.",
    "pcie-errors": "A PCIe link had a fatal error, or its errors or replays rose past their limit.",
    "gpudirect-off": "GPUDirect RDMA cannot work on a node, and can on its peers.",
    "small-mtu": "A NIC of a Google A3 machine has a smaller MTU than its type should.",
    "no-dmabuf": "An A3 Mega lacks the devices that TCPXO needs.",
    "no-datapath": "A job of several A3 High or Mega nodes runs without the receive-datapath manager.",
    "counter-saturated": "Blind: a port's error counter is at its maximum, so new errors go unseen.",
}
# Each broken NVLink or PCIe link needs its own repair.
FOLDED = frozenset(RULES) - {"nvlink-down", "nvlink-errors", "pcie-degraded", "pcie-errors", "fabric-manager"}
