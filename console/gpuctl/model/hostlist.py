"""Host lists such as `gpu[001-064]`."""

import re
from collections.abc import Iterable
from functools import lru_cache

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet

from gpuctl.model.text import natural_key

MAX_HOSTS = 200_000
MAX_NAME_LENGTH = 255

_ITEM = re.compile(r"(?:[^\s,\[\]]++|\[[^\[\]]*+\])++")
_BRACKETS = re.compile(r"\[(.*?)\]", re.DOTALL)
_SYNTAX = re.compile(r"[][!&^,]")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")


def expand(hostlist: str) -> tuple[str, ...]:
    """The names in the order written, which Slurm's per-node lists follow and NodeSet would lose.

    Raises ValueError for a list that is malformed, or past MAX_HOSTS or MAX_NAME_LENGTH.
    """
    if _ITEM.sub("", hostlist).replace(",", "").strip():
        raise ValueError("its brackets do not match")
    names: list[str] = []
    for item in _ITEM.findall(hostlist):
        names += _expand_item(item, MAX_HOSTS - len(names))
    return tuple(names)


def _expand_item(item: str, room: int) -> list[str]:
    prefix, *rest = _BRACKETS.split(item)
    groups = [(_ranges(ranges), text) for ranges, text in zip(rest[::2], rest[1::2], strict=True)]
    count, length = 1, len(prefix)
    for ranges, text in groups:
        count = min(count * sum(len(numbers) for numbers, _ in ranges), room + 1)
        length += len(text) + max(max(width, len(str(numbers[-1]))) for numbers, width in ranges)
    if count > room:
        raise ValueError(f"it names more than {MAX_HOSTS:,} hosts")
    if length > MAX_NAME_LENGTH:
        raise ValueError(f"a name is longer than {MAX_NAME_LENGTH} characters")
    names = [prefix]
    for ranges, text in groups:
        names = [f"{name}{n:0{width}}{text}" for name in names for numbers, width in ranges for n in numbers]
    return names


def _ranges(text: str) -> list[tuple[range, int]]:
    """Each range with its width, which the lower bound sets."""
    ranges = []
    for part in text.split(","):
        match = _RANGE.fullmatch(part.strip())
        if not match or not (numbers := range(int(match[1]), int(match[2] or match[1]) + 1)):
            raise ValueError(f"{part[:40]!r} is not a number or a rising range")
        ranges.append((numbers, len(match[1])))
    return ranges


def fold(names: Iterable[str]) -> str:
    """The shortest usual spelling of these names. Expanding it gives exactly them."""
    return _fold(frozenset(names))


@lru_cache(maxsize=1024)
def _fold(names: frozenset[str]) -> str:
    if len(names) == 1:
        return next(iter(names))
    ordered = sorted(names, key=natural_key)
    if _SYNTAX.search("".join(ordered)):  # A rack or a switch may be called anything.
        return ",".join(ordered)
    return str(NodeSet.fromlist(ordered, resolver=RESOLVER_NOGROUP))
