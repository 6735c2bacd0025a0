"""A plan: checks, who is affected, exact commands, a read-back and an undo, as one value.

The preview, the dry run, the execution and the journal all come from it.
"""

from collections.abc import Callable
from typing import ClassVar

from msgspec import Struct

from gpuctl.actions.context import Context
from gpuctl.model.scheduling import Job

Log = Callable[[str, bool, str], None]
"""Takes a command that was run, whether it succeeded, and its output."""


class Check(Struct, frozen=True):
    name: str
    """One of `checks.CHECKS`."""
    passed: bool
    detail: str
    target: str | None = None


class Step(Struct, frozen=True):
    """One change and its read-back."""

    title: str

    @property
    def commands(self) -> tuple[str, ...]:
        return ()

    @property
    def undo(self) -> tuple[str, ...]:
        return ()

    async def perform(self, context: Context, log: Log) -> str:
        """Return what the read-back shows, or raise a GpuctlError."""
        raise NotImplementedError


class Part(Struct, frozen=True):
    """What is done to one node, in order."""

    target: str
    steps: tuple[Step, ...] = ()
    note: str | None = None
    """Why there is nothing to do."""


class Proposal(Struct, frozen=True):
    """What an action would do to the cluster as it is now."""

    checks: tuple[Check, ...] = ()
    parts: tuple[Part, ...] = ()
    jobs: tuple[Job, ...] = ()
    effect: str = ""
    """What it means for those jobs, or for the cluster."""


class Action(Struct, frozen=True, tag_field="name"):
    """What the engineer asked for. A subclass is one file, with a row in `catalog`."""

    verb: ClassVar[str]

    @property
    def targets(self) -> tuple[str, ...]:
        raise NotImplementedError

    async def propose(self, context: Context) -> Proposal:
        """Read what is needed, afresh, and change nothing."""
        raise NotImplementedError


class Plan(Struct, frozen=True):
    id: str
    title: str
    cluster: str
    action: Action
    proposal: Proposal
    forced: frozenset[str] = frozenset()

    @property
    def refusals(self) -> list[Check]:
        return [check for check in self.proposal.checks if not check.passed and check.name not in self.forced]

    @property
    def changes_something(self) -> bool:
        return any(part.steps for part in self.proposal.parts)
