"""Whether GPUs are healthy after a reset or a reboot."""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence

from gpuctl.actions.context import Context
from gpuctl.actions.node.sight import glance
from gpuctl.actions.plan import Stopped
from gpuctl.model.errors import GpuctlError
from gpuctl.model.finding import Finding
from gpuctl.model.gpu import GpuState
from gpuctl.model.node import Node

SETTLE_S = 120.0  # Twice the longest that the probe leaves an idle GPU unread.
POLL_S = 0.1


async def settled(context: Context, name: str, since: float, lacking: Callable[[Node], str | None]) -> Node:
    """The node once its GPUs were read after `since`, and it lacks nothing that takes a while to come."""
    began = time.monotonic()
    while True:
        node, read_at = await glance(context, name)
        if node.reach != "ok":
            why: str | None = f"it cannot be seen: {node.report.error or 'it sends nothing'}"
        elif node.report.nvml.status in ("starting", "paused"):
            why = f"its GPUs cannot be read: NVML is {node.report.nvml.detail or node.report.nvml.status}"
        elif read_at < since and node.report.nvml.status == "ok" and any(map(_answers, node.report.gpus)):
            why = "its GPUs have not been read since"
        else:
            why = lacking(node)
        if why is None:
            return node
        if time.monotonic() - began > min(SETTLE_S, context.settings.reboot_timeout):
            raise GpuctlError(why)
        if context.stopping.is_set() and time.monotonic() - began > context.settings.timeout:
            raise Stopped(f"stopped while {why}")
        await asyncio.sleep(POLL_S)


def unlinked(node: Node, gpus: Sequence[GpuState], linked: Collection[str] = ()) -> str | None:
    """What is not yet up. A card with no bridge has no link up, so none counts only if it was `linked`."""
    for gpu in filter(_answers, gpus):
        if gpu.mig_mode:
            continue  # MIG switches NVLink off.
        best = max(links_up(other) for other in node.report.gpus if other.name == gpu.name)
        if links_up(gpu) < best and (links_up(gpu) or gpu.pci in linked or gpu.fabric):
            return f"GPU {gpu.pci} has {links_up(gpu)} of {best} NVLinks up"
        if gpu.pci in linked and not best:
            return f"GPU {gpu.pci} has no NVLink up"
        if gpu.fabric and gpu.fabric.state != "completed":
            return f"GPU {gpu.pci} has not joined the NVSwitch fabric"
    return None


def links_up(gpu: GpuState) -> int:
    return sum(bool(link.up) for link in gpu.nvlinks)


def unfit(finding: Finding) -> bool:
    """Whether a GPU with this finding has not been cured."""
    return finding.severity == "critical" or finding.remedy in ("reset", "reboot", "rma")


def _answers(gpu: GpuState) -> bool:
    return gpu.status == "ok"
