"""Lays a fleet out as tiles, in the most detail that shows all of it at once."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from rich.cells import cell_len

MAX_LABEL = 12
GROUP_GAP = 2


class Group(NamedTuple):
    label: str
    size: int


class Tile(NamedTuple):
    x: int
    y: int
    items: range


class Label(NamedTuple):
    x: int
    y: int
    text: str


class Tiling(NamedTuple):
    tiles: Sequence[Tile]
    labels: Sequence[Label]
    tile_width: int
    label_width: int
    spaced: bool
    """Whether there is a blank on each side of every tile."""

    @property
    def height(self) -> int:
        return max((tile.y + 1 for tile in self.tiles), default=0)


@lru_cache(maxsize=8)
def tile(groups: tuple[Group, ...], parts: int, width: int, height: int) -> Tiling:
    """Items are numbered through the groups in order, and each has `parts` parts."""
    label = min(MAX_LABEL, width // 4, max((cell_len(group.label) for group in groups), default=0))
    shapes = [(size, True) for size in (parts * 3, parts * 2, parts, 4, 2, 1) if size <= parts * 3]
    for tile_width, spaced in [*shapes, (1, False)]:
        for across in _row_lengths(groups, (width - label - 1) // (tile_width + spaced)):
            if tiling := _grouped(groups, label, tile_width, spaced, across, width, height):
                return tiling
    return _packed(groups, label, width, height)


def _row_lengths(groups: Sequence[Group], most: int) -> Iterator[int]:
    """Whole groups on one line if they fit, else wrapped evenly."""
    largest = max((group.size for group in groups), default=0)
    if most > 0 and largest:
        yield from dict.fromkeys(
            math.ceil(largest / lines) for lines in range(math.ceil(largest / most), largest + 1)[:4]
        )


def _grouped(
    groups: Sequence[Group], label: int, tile_width: int, spaced: bool, across: int, width: int, height: int
) -> Tiling | None:
    step = tile_width + spaced
    column_width = label + 1 + across * step + GROUP_GAP
    heights = [math.ceil(group.size / across) for group in groups]
    if max(heights) > height:
        return None
    columns = math.ceil(sum(heights) / height)
    depth = max(*heights, math.ceil(sum(heights) / columns))
    tiles: list[Tile] = []
    labels: list[Label] = []
    x = y = first = 0
    for group, lines in zip(groups, heights, strict=True):
        if y >= depth or y + lines > height:
            x, y = x + column_width, 0
        if x + column_width - GROUP_GAP > width:
            return None
        labels.append(Label(x, y, group.label))
        for at in range(group.size):
            items = range(first + at, first + at + 1)
            tiles.append(Tile(x + label + 1 + at % across * step, y + at // across, items))
        y, first = y + lines, first + group.size
    return Tiling(tiles, labels, tile_width, label, spaced)


def _packed(groups: Sequence[Group], label: int, width: int, height: int) -> Tiling:
    """Groups run on, several items may share a tile, and a line is labelled by the group it starts in."""
    owners = [group.label for group in groups for _ in range(group.size)]
    across = max(1, width - label - 1)
    share = max(1, math.ceil(len(owners) / (across * height)))
    tiles = [
        Tile(label + 1 + at % across, at // across, range(first, min(len(owners), first + share)))
        for at, first in enumerate(range(0, len(owners), share))
    ]
    labels = [Label(0, tile.y, owners[tile.items.start]) for tile in tiles[::across]]
    return Tiling(tiles, labels, 1, label, False)
