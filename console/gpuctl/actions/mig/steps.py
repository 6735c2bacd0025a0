"""The steps of a change of layout."""

import shlex

from gpuctl.actions.context import Context
from gpuctl.actions.elsewhere import elsewhere
from gpuctl.actions.mig.gres import Resources, hook_argv, tell_slurm
from gpuctl.actions.node.step import NodeStep
from gpuctl.actions.plan import Action, Log, Step, Waiting
from gpuctl.model.errors import GpuctlError
from gpuctl.model.program import Change

_NO_RESET = "is not supported"


class LayoutStep(NodeStep, frozen=True, kw_only=True):
    back: Action
    pending: tuple[Change, ...] = ()
    """As much as leaves Ampere's new mode pending, for where only a reboot can bring it in."""

    @property
    def reverse(self) -> Action:
        return self.back

    async def perform(self, context: Context, log: Log) -> str:
        try:
            return await super().perform(context, log)
        except GpuctlError as error:
            refused = " -r -i " in error.cause and _NO_RESET in error.cause and error.remedy is None
            if not (self.pending and refused):
                raise
        await NodeStep(self.title, self.node, self.pending, "", pause=True).perform(context, log)
        raise Waiting(
            "the MIG mode is pending, and this GPU cannot be reset, as in some virtual machines",
            f"Run `gpuctl reboot {self.node}`, then `gpuctl actions continue {context.id}`",
        )


class GresStep(Step, frozen=True):
    """If Slurm cannot be told, the old layout comes back, so that the two agree."""

    after: Resources
    hook: str
    before: Resources
    rollback: NodeStep | None

    @property
    def commands(self) -> tuple[str, ...]:
        return (self.hook,)

    async def perform(self, context: Context, log: Log) -> str:
        try:
            await tell_slurm(context, log, self.after)
        except GpuctlError as error:
            if self.rollback is None or context.stopping.is_set():
                raise
            raise GpuctlError(
                f"{error.cause}; {await self._rolled_back(context, log, self.rollback)}"
            ) from None
        return f"Slurm shows Gres={self.after}"

    async def _rolled_back(self, context: Context, log: Log, rollback: NodeStep) -> str:
        try:
            await rollback.perform(context, log)
        except GpuctlError as error:
            return f"the new layout stays, as {error.cause}"
        try:
            await tell_slurm(context, log, self.before)
        except GpuctlError:
            return f"the old layout is back; see that slurm.conf has Gres={self.before}"
        return "the old layout is back"


def gres_step(context: Context, before: Resources, after: Resources, rollback: NodeStep | None) -> GresStep:
    elsewhere(context, context.settings.login)  # It raises now, before anything has changed.
    return GresStep("tell Slurm", after, shlex.join(hook_argv(context, after)), before, rollback)
