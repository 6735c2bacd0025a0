"""The parts of a partitioned device, drawn to scale."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len
from rich.text import Text

from gpuctl_widgets.columns import fitted


class Slice(NamedTuple):
    start: int
    size: int
    labels: tuple[str, ...]
    """From the longest to the shortest: the first that fits is written."""
    busy: bool = False


def slices(parts: Sequence[Slice], total: int, width: int) -> Text:
    """`[3g.40gb━━━━][1g┄┄]······`: a busy part is solid, an idle one dashed, and free room dotted."""
    unit = max(1, width // total)
    line = Text()
    for part in sorted(parts):
        line.append("·" * (part.start * unit - line.cell_len), "dim")
        inner = max(0, part.size * unit - 2)
        label = next((label for label in part.labels if cell_len(label) <= inner), "")
        filler = ("━" if part.busy else "┄") * (inner - cell_len(label))
        if label and len(filler) > 1:
            filler = " " + filler[1:]
        box = Text(f"[{label}{filler}]", "cyan" if part.busy else "dim")
        line.append_text(fitted(box, part.size * unit))
    line.append("·" * (total * unit - line.cell_len), "dim")
    return line
