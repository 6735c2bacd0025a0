"""Exec: one command on many nodes."""

from gpuctl.actions.context import Context
from gpuctl.actions.plan import Action, Part, Proposal
from gpuctl.actions.running import RunStep, lock_checks, refuse_strangers
from gpuctl.model.errors import UsageError
from gpuctl.model.hostlist import fold

MAX_LENGTH = 32_000
DEFAULT_LIMIT_S = 60.0


class Exec(Action, frozen=True, tag="exec"):
    verb = "Run a command on"

    nodes: tuple[str, ...]
    words: tuple[str, ...]
    """A single one is a line for `sh`. Several are the command's own words, which no shell reads."""
    limit_s: float = DEFAULT_LIMIT_S

    @property
    def targets(self) -> tuple[str, ...]:
        return self.nodes

    async def propose(self, context: Context) -> Proposal:
        text = "".join(self.words)
        if not text.strip() or "\0" in text or len(text) > MAX_LENGTH:
            raise UsageError(f"the command is empty, or longer than {MAX_LENGTH:,} characters", "Give one")
        if context.earlier:
            # Others can write a team's journal, and nothing limits what this runs.
            raise UsageError("a command is never taken from the journal", "Run `gpuctl exec` afresh")
        if context.cluster.dialer is None:
            raise UsageError(f"{fold(self.nodes)} is not dialled", "Leave out --no-ssh")
        await refuse_strangers(context, self.nodes)
        argv = ("sh", "-c", text) if len(self.words) == 1 else self.words
        effect = "gpuctl cannot tell what this does to jobs, or undo it."
        return Proposal(
            await lock_checks(context, self.nodes),
            tuple(Part(node, (RunStep("run", node, argv, self.limit_s),)) for node in self.nodes),
            effect=effect,
        )
