"""A job's stacks, the odd ones first."""

from collections.abc import Iterator

from msgspec import to_builtins
from rich.text import Text

from gpuctl.model.hostlist import fold
from gpuctl.model.joblog import spans
from gpuctl.model.stacks import Frame, StackGroup, Stacks
from gpuctl.model.text import counted
from gpuctl.views import look, units
from gpuctl.views.documents import Document
from gpuctl.views.pages.facts import said

MAX_GROUPS = 20
INNERMOST = 8


def stack_lines(stacks: Stacks) -> Iterator[Text]:
    read = [group for group in stacks.groups if not group.error]
    odd = stacks.odd
    if read:
        total = counted(sum(len(group.members) for group in read), "process", "processes")
        kinds = f"{len(read):,} different stacks" if len(read) > 1 else "one stack"
        yield Text(f"{total} read, with {kinds}.")
    for group in stacks.groups:
        if group.error:
            yield said(f"▲ Not read: {_who(group)}: {group.error}", look.WARNING)
    if stacks.unseen_nodes:
        yield said(f"▲ No process of the job is in sight on {fold(stacks.unseen_nodes)}.", look.WARNING)
    for group in read if len(read) <= MAX_GROUPS else [*read[: MAX_GROUPS - 1], read[-1]]:
        yield Text()
        yield (
            said(f"▲ Odd one out: {_who(group)}", look.WARNING) if group in odd else said(_who(group), "bold")
        )
        yield from _frames(group.frames, read[-1].frames if group in odd else None)
    if len(read) > MAX_GROUPS:
        yield Text(f"{len(read) - MAX_GROUPS:,} more stacks are in `gpuctl stacks -o json`.", look.FAINT)


def stacks_document(stacks: Stacks) -> Document:
    odd = stacks.odd
    groups = [{"odd": group in odd, **to_builtins(group)} for group in stacks.groups]
    return {"taken_at": units.timestamp(stacks.at), "groups": groups, "unseen_nodes": stacks.unseen_nodes}


def _frames(frames: tuple[Frame, ...], usual: tuple[Frame, ...] | None) -> Iterator[Text]:
    """The innermost few, and the one at which this stack parts from the usual one."""
    pairs = zip(reversed(frames), reversed(usual or ()), strict=False)
    fork = next((len(frames) - 1 - at for at, (ours, theirs) in enumerate(pairs) if ours != theirs), None)
    for at, frame in enumerate(frames):
        if at < INNERMOST or at == fork:
            place = said(f"{frame.filename}:{frame.line}", look.FAINT)
            note = ("  parts from the others here" * (at == fork), look.WARNING)
            yield Text.assemble("  ", said(frame.name), "  ", place, note)
        elif at == INNERMOST or at - 1 == fork:
            yield Text("  …", look.FAINT)


def _who(group: StackGroup) -> str:
    members = group.members
    ranks = tuple(sorted(member.rank for member in members if member.rank is not None))
    if len(members) == 1:
        who = f"rank {ranks[0]}, pid {members[0].pid}," if ranks else f"pid {members[0].pid}"
    else:
        who = f"{len(members):,} processes" + f", ranks {spans(ranks)}," * (len(ranks) == len(members))
    return f"{who} on {fold(member.node for member in members)}"
