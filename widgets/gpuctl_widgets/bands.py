"""Lays a matrix out in bands, in the most detail that shows all of it at once."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from rich.cells import cell_len

from gpuctl_widgets.tiling import Group

MAX_LABEL = 14


class Stripe(NamedTuple):
    """One column of cells."""

    x: int
    band: int
    items: range


class Bands(NamedTuple):
    stripes: Sequence[Stripe]
    rows: Sequence[range]
    """The rails that each line of a band stands for."""
    captioned: bool
    """Whether a line names each item."""

    @property
    def headings(self) -> int:
        return 1 + self.captioned

    @property
    def depth(self) -> int:
        return self.headings + len(self.rows)

    @property
    def height(self) -> int:
        return (self.stripes[-1].band + 1) * self.depth


class _Detail(NamedTuple):
    step: int
    share: int
    gap: int
    labelled: bool
    """Whether a group is at least as wide as its label."""


@lru_cache(maxsize=8)
def bands(groups: tuple[Group, ...], rails: int, caption: int, width: int, height: int) -> Bands:
    """Items are numbered through the groups in order. There is at least one, and one rail."""
    each = math.ceil(rails / max(1, height - 1))
    rows = [range(first, min(rails, first + each)) for first in range(0, rails, each)]
    if stripes := _flowed(groups, _Detail(caption + 1, 1, 2, True), width, height // (len(rows) + 2)):
        return Bands(stripes, rows, captioned=True)
    most = max(1, height // (len(rows) + 1))
    for detail in _details(max(group.size for group in groups)):
        if stripes := _flowed(groups, detail, width, most):
            return Bands(stripes, rows, captioned=False)
    # Groups run on. Equal groups still start at a stripe's edge.
    items, size = sum(group.size for group in groups), min(group.size for group in groups)
    share = math.ceil(items / (width * most) / size) * size
    runs = (range(first, min(items, first + share)) for first in range(0, items, share))
    return Bands([Stripe(at % width, at // width, run) for at, run in enumerate(runs)], rows, captioned=False)


def _details(largest: int) -> Iterator[_Detail]:
    yield _Detail(2, 1, 2, True)
    yield _Detail(1, 1, 2, True)
    for share in sorted({math.ceil(largest / parts) for parts in range(1, largest + 1)}):
        yield _Detail(1, share, 1, True)
        yield _Detail(1, share, 1, False)


def _flowed(groups: Sequence[Group], detail: _Detail, width: int, most: int) -> list[Stripe] | None:
    """A group starts a new band rather than break, unless it is wider than one."""
    stripes: list[Stripe] = []
    x = band = 0
    edges = pairwise(accumulate((group.size for group in groups), initial=0))
    for group, (first, end) in zip(groups, edges, strict=True):
        label = min(MAX_LABEL, cell_len(group.label)) if detail.labelled else 0
        if x and x + max(label, math.ceil(group.size / detail.share) * detail.step) > width:
            x, band = 0, band + 1
        right = x + label
        for start in range(first, end, detail.share):
            if x and x + detail.step > width:
                x, right, band = 0, 0, band + 1
            if band >= most:
                return None
            stripes.append(Stripe(x, band, range(start, min(end, start + detail.share))))
            x += detail.step
        x = max(x, right) + detail.gap
    return stripes
