"""Going on with an action that is in the journal, or undoing it."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from gpuctl.actions.context import Context
from gpuctl.actions.node.privileged import admitted
from gpuctl.actions.node.step import lock_check, putting_back
from gpuctl.actions.outcome import Outcome
from gpuctl.actions.plan import Action, Check, Part, Proposal, Step, Then
from gpuctl.actions.vacating import Disruption, JobPolicy
from gpuctl.model.errors import UsageError
from gpuctl.store.journal import Journal, JournalError
from gpuctl.store.records import Entry, StepBegan, Undone


class _Sequel(Action, frozen=True):
    id: str
    of: str
    """The title of that action."""
    on: tuple[str, ...]
    of_jobs: bool = False

    @property
    def targets(self) -> tuple[str, ...]:
        return self.on

    @property
    def on_jobs(self) -> bool:
        return self.of_jobs

    @property
    def title(self) -> str:
        return f"{self.verb} {self.id} ({self.of})"

    def _entry(self, context: Context) -> tuple[Entry, Check | None]:
        try:
            entry = context.journal.entry(self.id)
        except JournalError as error:
            raise UsageError(error.cause, error.remedy) from None
        if entry.began.cluster != context.cluster.name:
            cause = f"action {self.id} was on {entry.began.cluster}, and this is {context.cluster.name}"
            raise UsageError(cause, "Give the options that it was started with")
        running = Check("running", False, f"{entry.began.user} is still running it")
        return entry, running if entry.status == "running" else None


class Continue(_Sequel, frozen=True, tag="continue"):
    """It goes on under the same id, so that the drain reason stays true."""

    verb = "Continue"

    policy: JobPolicy | None = None
    """What to do about running jobs now, where that has changed."""

    async def propose(self, context: Context) -> Proposal:
        entry, running = self._entry(context)
        if running:
            return Proposal((running,))
        if entry.status == "undone":
            raise UsageError(f"action {self.id} was undone", "Start it afresh")
        left = [name for name in entry.began.targets if name not in entry.finished_targets]
        finished = tuple(Part(name, note="already done") for name in entry.began.targets if name not in left)
        if not left:
            return Proposal(parts=finished)
        action = stored_action(entry.began.action)
        if self.policy and isinstance(action, Disruption):
            action = replace(action, policy=self.policy)
        context.earlier = entry
        proposal = await action.propose(context)
        parts = []
        for part in proposal.parts:
            if part.target in left:
                steps = (
                    step
                    for step in part.steps
                    if step.repeats or not entry.succeeded(part.target, step.title)
                )
                parts.append(replace(part, steps=(*_owed(entry, part.target, context), *steps)))
        checks = tuple(check for check in proposal.checks if check.target in (None, *left))
        return replace(proposal, checks=checks, parts=(*finished, *parts), pinned=None)


class Undo(_Sequel, frozen=True, tag="undo"):
    """Puts back what a runner left, then reverses each step that can be, the last first."""

    verb = "Undo"

    async def propose(self, context: Context) -> Proposal:
        entry, running = self._entry(context)
        if running:
            return Proposal((running,))
        if entry.status == "undone":
            return Proposal(parts=tuple(Part(name, note="already undone") for name in self.on))
        checks: list[Check] = []
        parts, proposals = [], []
        for target in self.on:
            steps: list[Step] = list(_owed(entry, target, context))
            if steps:
                checks.append(await lock_check(context, target))
            for title, reverse in _reverses(entry, target):
                proposals.append(proposal := await reverse.propose(context))
                expected = tuple(step for part in proposal.parts for step in part.steps)
                if not steps:  # A later one's checks depend on what goes before it, and wait for their turn.
                    checks += proposal.checks
                if steps or expected:
                    steps.append(Then(f"undo: {title}", reverse, expected))
            parts.append(Part(target, tuple(steps), None if steps else "nothing is left that can be undone"))
        jobs = {job.id: job for proposal in proposals for job in proposal.jobs}
        destructive = any(proposal.destructive for proposal in proposals)
        return Proposal(tuple(checks), tuple(parts), tuple(jobs.values()), destructive=destructive)


def continuing(entry: Entry, policy: JobPolicy | None = None) -> Continue:
    return Continue(entry.id, entry.began.title, entry.began.targets, entry.began.on_jobs, policy)


def undoing(entry: Entry) -> Undo:
    return Undo(entry.id, entry.began.title, entry.began.targets, entry.began.on_jobs)


def mark_undone(journal: Journal, undo: Undo, outcome: Outcome) -> None:
    with contextlib.suppress(JournalError):
        if outcome.result == "done" and journal.entry(undo.id).status != "undone":
            journal.extend(undo.id, Undone(outcome.plan.id, at=time.time())).close()


def stored_action(fields: dict[str, Any]) -> Action:
    """The catalog imports every kind of action, and so makes it known here."""
    kinds = {kind.__struct_config__.tag: kind for kind in _kinds(Action)}
    try:
        return msgspec.convert(fields, kinds[fields["name"]])
    except (KeyError, TypeError, msgspec.ValidationError):
        raise UsageError(f"this gpuctl cannot read the action {fields.get('name')!r}", "Upgrade it") from None


def _kinds(base: type[Action]) -> Iterator[type[Action]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _kinds(kind)


def _owed(entry: Entry, target: str, context: Context) -> tuple[Step, ...]:
    owed = entry.owed(target)
    for argv in (argv for command in owed for argv in command.argvs):
        if not admitted(argv, context.settings.all_services):
            raise UsageError(f"action {entry.id} holds a command that gpuctl does not run: {' '.join(argv)}")
    return (putting_back(target, owed),) if owed else ()


def _reverses(entry: Entry, target: str) -> list[tuple[str, Action]]:
    """A step that was tried twice is reversed to what its first try found."""
    first: dict[str, Action] = {}
    for record in entry.records:
        if isinstance(record, StepBegan) and record.target == target and record.reverse:
            first.setdefault(record.title, stored_action(record.reverse))
    return list(first.items())[::-1]
