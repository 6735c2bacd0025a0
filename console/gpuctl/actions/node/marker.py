"""The line in a node's kernel log that closes a GPU's Xids, for every console."""

import asyncio
import time
from collections.abc import Sequence
from typing import Literal

from gpuctl.actions.context import Context
from gpuctl.actions.node.privileged import sudo
from gpuctl.actions.node.sight import glance
from gpuctl.actions.node.step import NodeStep
from gpuctl.actions.node.verification import POLL_S
from gpuctl.actions.plan import Log
from gpuctl.model.errors import GpuctlError
from gpuctl.model.node import Node
from gpuctl.model.program import Change, NodeCommand

APPEAR_S = 30.0  # A log that is read by `sudo dmesg` is only polled.


class MarkStep(NodeStep, frozen=True, kw_only=True):
    uuids: tuple[str, ...]

    async def perform(self, context: Context, log: Log) -> str:
        before = context.cluster.monitor.snapshot.nodes[self.node]
        await super().perform(context, log)
        if before.report.kernel.source is None:
            return f"{self.success}, as far as can be seen without the kernel log"
        deadline = time.monotonic() + APPEAR_S
        while time.monotonic() < deadline:
            node, _ = await glance(context, self.node)
            if all(_markers(node, uuid) > _markers(before, uuid) for uuid in self.uuids):
                return self.success
            await asyncio.sleep(POLL_S)
        raise GpuctlError("the marker has not appeared in the kernel log, so the Xids stay open")


def mark_step(node: str, verb: Literal["reset", "clear"], uuids: Sequence[str], success: str) -> MarkStep:
    """One write is one record, so each GPU has its own."""
    tee = sudo("tee", "-a", "/dev/kmsg")
    changes = tuple(Change(NodeCommand(tee, stdin=f"gpuctl: {verb} {uuid}\n")) for uuid in uuids)
    return MarkStep("close the Xids", node, changes, success, uuids=tuple(uuids))


def _markers(node: Node, uuid: str) -> tuple[int, int]:
    """It grows with each new marker, though the log keeps only the last few."""
    events = [event for event in node.report.kernel.events if event.kind == "marker" and event.uuid == uuid]
    return round(max((event.latest or 0 for event in events), default=0)), sum(one.count for one in events)
