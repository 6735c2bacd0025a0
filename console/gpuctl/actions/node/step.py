"""The step that changes a node, and the lock that keeps two engineers from doing so at once."""

from gpuctl.actions.context import Context
from gpuctl.actions.node.runner import Runner, RunnerLost
from gpuctl.actions.plan import Check, Log, Step, Stopped
from gpuctl.model.errors import GpuctlError
from gpuctl.model.program import Change, NodeCommand

PUT_BACK = "put back what was left"


class NodeStep(Step, frozen=True):
    """Changes that the runner makes in order, and undoes if one fails or the console goes."""

    node: str
    changes: tuple[Change, ...]
    success: str
    """What it means when every read-back has passed."""
    pause: bool = False
    """Have every console's probe let go of the GPUs meanwhile."""

    @property
    def commands(self) -> tuple[str, ...]:
        restored = (undo for change in reversed(self.changes) if change.restore for undo in change.undo)
        return tuple(
            str(one) for one in (*(change.command for change in self.changes), *restored) if one.argv
        )

    @property
    def undo(self) -> tuple[str, ...]:
        undone = (undo for change in reversed(self.changes) if not change.restore for undo in change.undo)
        return tuple(map(str, undone))

    async def perform(self, context: Context, log: Log) -> str:
        def before(change: Change) -> bool:
            if not context.stopping.is_set():
                log.about_to(str(change.command), change.undo)
            return not context.stopping.is_set()  # Writing the journal may have failed.

        runner = await locked_runner(context, self.node)
        try:
            end = await runner.run(self.changes, pause=self.pause, before=before, after=log.ran)
        except RunnerLost as error:
            raise RunnerLost(
                error.cause, f"`gpuctl actions undo {context.id}` puts back what it stopped"
            ) from None
        if end.left:
            remedy = f"`gpuctl actions undo {context.id}` tries again"
            raise GpuctlError(f"{end.error or self.success}; but not put back: {'; '.join(end.left)}", remedy)
        log.settled()
        if end.error:
            raise (
                Stopped(f"stopped during: {self.title}") if end.error == "stopped" else GpuctlError(end.error)
            )
        return self.success


def putting_back(node: str, owed: tuple[NodeCommand, ...]) -> NodeStep:
    """For what a lost runner may have left. As an undo, each is tried whatever the others do."""
    change = Change(NodeCommand(), owed, restore=True)
    return NodeStep(PUT_BACK, node, (change,), "services and settings are back")


async def locked_runner(context: Context, node: str) -> Runner:
    runner = await context.node(node).runner()
    holder = await runner.lock(f"action {context.id} by {context.user}")
    if holder and "lock" not in context.forced:
        raise GpuctlError(f"{node} is locked by {holder}")
    return runner


async def lock_check(context: Context, node: str) -> Check:
    try:
        holder = await (await context.node(node).runner()).holder()
    except GpuctlError as error:
        return Check("ssh", False, str(error), node)
    return Check(
        "lock", holder is None, f"locked by {holder}" if holder else "nobody else is at work on it", node
    )
