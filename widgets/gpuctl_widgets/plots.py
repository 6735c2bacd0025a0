"""Readings against time. Where nothing was read there is a gap, never a zero."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from gpuctl_widgets.columns import fitted

Array = NDArray[np.float64]

BLOCKS = "▁▂▃▄▅▆"
BRAILLE = 0x2800
DOTS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])
"""The bit of each dot in a braille cell, from the top left."""
INK = "cyan"
MAX_LINES = 10


@dataclass(frozen=True)
class Trace:
    label: str
    times: Array
    values: Array
    """NaN where the reading was missing."""
    now: Text
    spell: Callable[[float], str]
    """Writes a value with its unit."""
    top: float | None = None
    """The top of the scale, if the reading has a natural one. The bottom is zero."""


def resample(trace: Trace, start: float, end: float, count: int, hold: float) -> Array:
    """The mean of each of `count` equal spans. An empty span repeats a point at most `hold` older."""
    edges = np.linspace(start, end, count + 1)
    if not len(trace.times):
        return np.full(count, np.nan)
    last = np.searchsorted(trace.times, edges, side="right")
    known = ~np.isnan(trace.values)
    sums = np.diff(np.concatenate([[0], np.cumsum(np.where(known, trace.values, 0))])[last])
    counts = np.diff(np.concatenate([[0], np.cumsum(known)])[last])
    before = last[1:] - 1
    held = np.where((before >= 0) & (edges[1:] - trace.times[before] <= hold), trace.values[before], np.nan)
    return np.where(counts > 0, sums / np.maximum(counts, 1), held)


def sparkline(shares: Array) -> Text:
    line = Text()
    for share in shares.tolist():
        if math.isnan(share):
            line.append("·", "dim")
        else:
            line.append(BLOCKS[round(min(1.0, max(0.0, share)) * (len(BLOCKS) - 1))], INK)
    return line


def curve(shares: Array, height: int) -> list[str]:
    """A line in braille, two shares to a character."""
    dots = np.zeros((height * 4, len(shares)), dtype=int)
    previous = None
    for x, share in enumerate(shares.tolist()):
        if math.isnan(share):
            previous = None
            continue
        y = round((1 - min(1.0, max(0.0, share))) * (height * 4 - 1))
        low, high = sorted((y, y if previous is None else previous))
        dots[low : high + 1, x] = 1
        previous = y
    cells = (dots.reshape(height, 4, -1, 2) * DOTS[None, :, None, :]).sum(axis=(1, 3))
    return ["".join(chr(BRAILLE + bits) if bits else " " for bits in row) for row in cells.tolist()]


@dataclass(frozen=True)
class Plots:
    """Traces over one span of time: curves with a scale where there is room, else one sparkline each."""

    traces: Sequence[Trace]
    start: float
    end: float
    hold: float
    lines_each: int = 1
    """Used where the height is not given."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = options.max_width
        each = min(MAX_LINES, options.height // len(self.traces)) if options.height else self.lines_each
        for trace in self.traces:
            if each >= 3:
                yield from self._tall(trace, width, each - 1)
            elif each == 2:
                yield Text.assemble(
                    (trace.label, "dim"), fitted(trace.now, max(1, width - len(trace.label)), right=True)
                )
                yield sparkline(self._shares(trace, width)[0])
            else:
                yield self._flat(trace, width)

    def _shares(self, trace: Trace, count: int) -> tuple[Array, float | None]:
        values = resample(trace, self.start, self.end, count, self.hold)
        if np.isnan(values).all():
            return values, None
        top = max(trace.top or 0.0, float(np.nanmax(values))) or 1.0
        return values / top, top

    def _flat(self, trace: Trace, width: int) -> Text:
        label = max(len(each.label) for each in self.traces) + 1
        now = max(9, *(each.now.cell_len + 1 for each in self.traces))
        shares, _ = self._shares(trace, max(1, width - label - now))
        parts = (trace.label.ljust(label), "dim"), sparkline(shares), fitted(trace.now, now, right=True)
        return fitted(Text.assemble(*parts), width)

    def _tall(self, trace: Trace, width: int, height: int) -> RenderResult:
        margin = 10
        shares, top = self._shares(trace, 2 * max(1, width - margin - 1))
        yield fitted(Text.assemble((trace.label, "bold"), "  ", trace.now), width)
        scale = {} if top is None else {0: trace.spell(top), height - 1: "0"}
        for y, row in enumerate(curve(shares, height)):
            axis = f"{scale.get(y, ''):>{margin - 1}} {'┤' if y in scale else '│'}"
            ink = (" no readings in this time", "dim") if top is None and y == 0 else (row, INK)
            yield fitted(Text.assemble((axis, "dim"), ink), width)
