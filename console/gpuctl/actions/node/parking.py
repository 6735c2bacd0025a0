"""Keeping a node drained through a reset or a reboot, with a reason that stays true."""

from gpuctl.actions.checks import owner_check
from gpuctl.actions.claim import new_claim
from gpuctl.actions.context import Context
from gpuctl.actions.plan import Check, Log, Step
from gpuctl.actions.service import restated
from gpuctl.model.node import Node


class _Verified(Step, frozen=True):
    repeats = True

    node: str
    text: str
    shown: str

    @property
    def commands(self) -> tuple[str, ...]:
        return (self.shown,)

    async def perform(self, context: Context, log: Log) -> str:
        if step := await restated(context, self.node, self.text):
            await step.perform(context, log)
        return f"{self.text}; drained until `gpuctl resume {self.node}`"


def say_verified(context: Context, node: Node, claim: str) -> tuple[Step, ...]:
    """The last step of an action that leaves the node drained."""
    if node.scheduled is None:
        return ()
    text = f"{claim}: done and verified"
    request = context.drainer.drain(
        node.scheduled, str(new_claim(node.scheduled, context.user, context.id, text))
    )
    return (_Verified("say that it is done", node.name, text, str(request)),)


def still_drained(context: Context, node: Node) -> tuple[Check, ...]:
    """Somebody may have resumed the node or taken it over while its jobs were ending."""
    if node.scheduled is None:
        return ()
    if "drain" not in node.scheduled.flags:
        return (Check("jobs", False, "it is no longer drained, so a job could start", node.name),)
    return (owner_check(node.scheduled, context),)
