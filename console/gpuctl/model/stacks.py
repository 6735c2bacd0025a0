"""Where each of a job's Python processes stands, with equal stacks together."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct


class Frame(Struct, frozen=True):
    name: str
    filename: str
    line: int


class Member(Struct, frozen=True):
    node: str
    pid: int
    rank: int | None = None


class StackGroup(Struct, frozen=True):
    members: tuple[Member, ...]
    frames: tuple[Frame, ...] = ()
    """Of the main thread, the innermost first."""
    error: str | None = None
    """Why these processes have no frames."""


class Stacks(Struct, frozen=True):
    at: float
    groups: tuple[StackGroup, ...]
    """The rarest first, and those that were not read last."""
    unseen_nodes: tuple[str, ...] = ()
    """The job's nodes on which none of its processes is known."""

    @property
    def odd(self) -> tuple[StackGroup, ...]:
        """Those that differ from a stack which at least two thirds share."""
        read = [group for group in self.groups if not group.error]
        sizes = [len(group.members) for group in read]
        return tuple(read[:-1]) if read and 3 * sizes[-1] >= 2 * sum(sizes) else ()


def grouped(dumps: Iterable[tuple[Member, tuple[Frame, ...] | str]]) -> tuple[StackGroup, ...]:
    alike: dict[tuple[Frame, ...] | str, list[Member]] = defaultdict(list)
    for member, dump in dumps:
        alike[dump].append(member)
    groups = (
        StackGroup(tuple(members), error=dump) if isinstance(dump, str) else StackGroup(tuple(members), dump)
        for dump, members in alike.items()
    )
    return tuple(sorted(groups, key=lambda group: (bool(group.error), len(group.members))))
