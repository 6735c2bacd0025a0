"""When a GPU cannot be reset without its NVLink peers."""

from collections.abc import Sequence

from gpuctl.actions.context import Context
from gpuctl.actions.node.verification import links_up
from gpuctl.model.gpu import GpuState
from gpuctl.model.node import Node

FABRIC_MANAGER = "nvidia-fabricmanager"

# A driver too old to name the architecture is older than Ampere.
_BEFORE_AMPERE = (None, "kepler", "maxwell", "pascal", "volta", "turing")
_LARGEST_BOARD_WITHOUT_SWITCHES = 4


async def with_peers(context: Context, node: Node, gpus: Sequence[GpuState]) -> tuple[list[GpuState], str]:
    """All that must be reset in one command, and why."""
    every = list(node.report.gpus)
    if any(gpu.architecture in _BEFORE_AMPERE and links_up(gpu) for gpu in gpus):
        linked = [gpu for gpu in every if gpu in gpus or links_up(gpu) or gpu.status != "ok"]
        return linked, "before Ampere, NVLink peers can only be reset together"
    if any(gpu.architecture == "ampere" and _switched(node, gpu) for gpu in gpus):
        state = await context.node(node.name).read(("systemctl", "is-active", FABRIC_MANAGER))
        if state.status != 0:
            return every, "without Fabric Manager, Ampere GPUs on an NVSwitch can only be reset together"
    return list(gpus), "no NVLink peer has to be reset too"


def _switched(node: Node, gpu: GpuState) -> bool:
    return "SXM" in (gpu.name or "") and len(node.report.gpus) > _LARGEST_BOARD_WITHOUT_SWITCHES
