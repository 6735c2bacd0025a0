"""A plan's steps with their exact commands, and what becomes of them if one fails."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from rich.text import Text

from gpuctl.actions.node.step import NodeStep
from gpuctl.actions.plan import Plan, Step, Then, spelled
from gpuctl.model.text import one_line
from gpuctl.views import look


def steps(plan: Plan) -> list[Text]:
    """Targets that get the same steps share them."""
    parts, on_jobs = plan.proposal.parts, plan.action.on_jobs
    alike: dict[tuple[str | None, tuple[tuple[str, tuple[str, ...]], ...]], list[str]] = defaultdict(list)
    for part in parts:
        alike[part.note, tuple((step.title, step.commands) for step in part.steps)].append(part.target)
    lines = []
    for (note, work), targets in alike.items():
        if note or (work and len(parts) > 1 and not on_jobs):
            lines.append(Text(one_line(f"{spelled(targets, on_jobs)}: {note or ''}".rstrip()), look.FAINT))
        for number, (title, commands) in enumerate(work, 1):
            lines += [Text(one_line(f"{number}. {title}"))] * (len(work) > 1 or not commands)
            lines += _commands(commands, indent=len(work) > 1)
    return lines


def on_failure(plan: Plan) -> list[Text]:
    parts, lines = [part for part in plan.proposal.parts if part.steps], []
    if claimed := [part.target for part in parts if part.claim]:
        stays = "stays drained, and its reason says" if len(claimed) == 1 else "stay drained, and say"
        lines.append(Text(one_line(f"Once drained, {spelled(claimed, False)} {stays} why.")))
    if plan.proposal.destructive and len(parts) > 1:
        lines.append(Text(one_line(f"{parts[0].target} goes first, alone. No batch starts after a failure.")))
    for part in parts:
        if undo := list(dict.fromkeys(_undone(part.steps))):
            lines.append(
                Text(one_line(f"{part.target} undoes what it had got to, even if the console is gone:"))
            )
            lines += _commands(undo, indent=True)
    return lines


def _undone(steps: Iterable[Step]) -> Iterator[str]:
    for step in steps:
        if isinstance(step, Then):
            yield from _undone(step.expected)
        elif isinstance(step, NodeStep):
            yield from (str(undo) for change in reversed(step.changes) for undo in change.undo if undo.argv)


def _commands(commands: Iterable[str], *, indent: bool) -> list[Text]:
    lines = (line for command in commands for line in command.split("\n"))
    return [Text("   " * indent + one_line(line), look.ACCENT) for line in lines]
