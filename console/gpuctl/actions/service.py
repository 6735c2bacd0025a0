"""The steps that take a node out of service and put it back."""

import asyncio
import time
from collections.abc import Callable

from gpuctl.actions.claim import is_out
from gpuctl.actions.context import Context
from gpuctl.actions.plan import Log, Step
from gpuctl.model.errors import GpuctlError
from gpuctl.model.requests import Request
from gpuctl.model.scheduling import ScheduledNode

READ_BACK_S = 5.0


class _NodeChange(Step, frozen=True):
    node: str
    request: Request
    reverse: Request | None

    @property
    def commands(self) -> tuple[str, ...]:
        return (str(self.request),)

    @property
    def undo(self) -> tuple[str, ...]:
        return (str(self.reverse),) if self.reverse else ()

    async def _change(self, context: Context, log: Log, took: Callable[[ScheduledNode], bool]) -> str:
        """The read-back decides: a scheduler may accept what it does not do, and do what timed out."""
        refusal: GpuctlError | None = None
        try:
            log(str(self.request), True, await context.scheduler.send(self.request))
        except GpuctlError as error:
            log(str(self.request), False, str(refusal := error))
        deadline = time.monotonic() + READ_BACK_S
        while True:
            try:
                (node,) = await context.scheduled([self.node])
            except GpuctlError as error:
                raise GpuctlError(f"it is not known whether this took effect: {refusal or error}") from None
            if took(node):
                return node.state
            if refusal:
                raise refusal
            if time.monotonic() > deadline:
                reason = f" ({node.reason})" if node.reason else ""
                raise GpuctlError(f"the scheduler accepted it, but shows {node.raw_state}{reason}")
            await asyncio.sleep(0.5)


class DrainStep(_NodeChange, frozen=True):
    reason: str

    async def perform(self, context: Context, log: Log) -> str:
        return await self._change(
            context, log, lambda node: "drain" in node.flags and node.reason == self.reason
        )


class ResumeStep(_NodeChange, frozen=True):
    async def perform(self, context: Context, log: Log) -> str:
        return "in service, " + await self._change(context, log, lambda node: not is_out(node))


def drain_step(context: Context, node: ScheduledNode, reason: str) -> DrainStep:
    drainer = context.drainer
    reverse = drainer.drain(node, node.reason) if is_out(node) and node.reason else drainer.resume(node)
    return DrainStep("drain", node.name, drainer.drain(node, reason), reverse, reason)


def resume_step(context: Context, node: ScheduledNode) -> ResumeStep:
    drainer = context.drainer
    reverse = drainer.drain(node, node.reason) if node.reason else None
    return ResumeStep("resume", node.name, drainer.resume(node), reverse)
