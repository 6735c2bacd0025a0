"""A table as text for a terminal, a pipe or a spreadsheet."""

import csv
import io
from collections.abc import Sequence

from rich.text import Text

from gpuctl.model.snapshot import Snapshot
from gpuctl.model.text import one_line
from gpuctl.views.listing import Column, Listing, Row, Value

GAP = 2
MAX_PADDING = 48  # In a pipe, a longer cell stays whole and pushes its own line aside.


def table_lines(
    listing: Listing[Row], snapshot: Snapshot, rows: Sequence[Row], width: int | None
) -> list[Text]:
    """Every column in a pipe. On a terminal, those that fit `width`, the most useful first."""
    columns = listing.drawn
    cells = {
        column: [Text(column.heading, "bold"), *(column.cell(snapshot, row) for row in rows)]
        for column in columns
    }
    widths = {column: max(cell.cell_len for cell in cells[column]) for column in columns}
    if width is None:
        widths = {column: min(room, MAX_PADDING) for column, room in widths.items()}
    else:
        widths = _fitted(widths, width)
    for column, room in widths.items():
        for cell in cells[column]:
            if width is not None:
                cell.truncate(room, overflow="ellipsis")
            (cell.pad_left if column.numeric else cell.pad_right)(max(0, room - cell.cell_len))
    lines = [Text(" " * GAP).join(line) for line in zip(*(cells[column] for column in widths), strict=True)]
    for line in lines:
        line.rstrip()
    return lines


def _fitted(natural: dict[Column[Row], int], width: int) -> dict[Column[Row], int]:
    # Only prose is cut short: half a number or half a name would be a wrong one.
    widths = {
        column: min(room, max(column.width, 24))
        if column.grows and column.name not in ("node", "where")
        else room
        for column, room in natural.items()
    }
    for column in sorted(widths, key=lambda column: column.priority)[::-1]:
        if column.priority and sum(widths.values()) + GAP * (len(widths) - 1) > width:
            del widths[column]
    for column in sorted(widths, key=lambda column: natural[column] - widths[column]):
        spare = width - sum(widths.values()) - GAP * (len(widths) - 1)
        widths[column] = min(natural[column], widths[column] + max(0, spare))
    return widths


def csv_text(listing: Listing[Row], snapshot: Snapshot, rows: Sequence[Row]) -> str:
    """Plain values in base units. A missing one is an empty cell."""
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(column.name for column in listing.columns)
    writer.writerows([_csv_cell(column.value(snapshot, row)) for column in listing.columns] for row in rows)
    return out.getvalue()


def _csv_cell(value: Value) -> str:
    if value is None:
        return ""
    if isinstance(value, int | float):
        return str(int(value) if value == int(value) else round(value, 2))
    text = one_line(",".join(value) if isinstance(value, tuple) else value)
    # A spreadsheet would run these as formulas.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
