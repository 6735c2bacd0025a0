"""A table that asks only for the rows in view, and whose cursor stays on its object."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.message import Message
from textual.strip import Strip

from gpuctl_widgets.canvas import Canvas
from gpuctl_widgets.columns import GAP, Heading, fit, fitted

Cell = Text | Callable[[int], Text]
"""Text, or a drawing to be made at the column's width."""

GUTTER = 1
CURSOR = Style(reverse=True)


class Rows(Protocol):
    @property
    def headings(self) -> Sequence[Heading]: ...

    def __len__(self) -> int: ...

    def key(self, index: int) -> Hashable: ...

    def index(self, key: Hashable) -> int | None: ...

    def cells(self, index: int) -> Sequence[Cell]: ...


class Table(Canvas, can_focus=True):
    """When the object under the cursor goes, nothing is selected until the user moves again."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "move(1)", priority=True),
        Binding("up,k", "move(-1)", priority=True),
        Binding("pagedown,ctrl+f", "page(1)", priority=True),
        Binding("pageup,ctrl+b", "page(-1)", priority=True),
        Binding("home,g", "jump(0)", priority=True),
        Binding("end,G", "jump(-1)", priority=True),
        Binding("enter", "open", priority=True),
    ]

    @dataclass
    class Opened(Message):
        table: "Table"
        key: Hashable

    class Moved(Message):
        """The user moved the cursor."""

    @dataclass
    class Overran(Message):
        """The user tried to move past the first row (-1) or the last (1)."""

        step: int

    @dataclass
    class HeadingClicked(Message):
        column: int

    def __init__(self, *, headed: bool = True, id: str | None = None) -> None:
        super().__init__(id=id)
        self._head = int(headed)
        self.marks: set[Hashable] = set()
        self.sorted_by: tuple[int, bool] | None = None
        """The column, and whether it descends."""
        self._rows: Rows | None = None
        self._empty = Text()
        self._key: Hashable | None = None
        self._at = self._top = 0
        self._steered = False
        self._wanted: dict[Heading, int] = {}
        self._widths: dict[int, int] = {}

    @property
    def count(self) -> int:
        return len(self._rows) if self._rows else 0

    @property
    def cursor(self) -> int | None:
        """The selected row. One that is out of view is not selected."""
        return self._at if self._on_its_object and self._at in self.in_view else None

    @property
    def _on_its_object(self) -> bool:
        return self._rows is not None and self._at < self.count and self._rows.key(self._at) == self._key

    @property
    def in_view(self) -> range:
        return range(self._top, min(self.count, self._top + self._page))

    @property
    def cursor_line(self) -> int:
        return self._at - self._top + self._head

    @property
    def _page(self) -> int:
        return max(1, self.size.height - self._head)

    def show(self, rows: Rows, empty: Text) -> None:
        """`empty` says why there are no rows, should there be none."""
        before, self._rows, self._empty = self.count, rows, empty
        if self._key is None and rows:
            self._at, self._key = 0, rows.key(0)
        elif not self._on_its_object and (found := rows.index(self._key)) is not None:
            self._at = found
        if self.styles.is_auto_height and self.count != before:
            self.refresh(layout=True)
        self.redraw()

    def rewind(self) -> None:
        """Start again from the top of the rows shown next, as after a new sort or filter."""
        self._key, self._at, self._top, self._steered = None, 0, 0, False

    def select(self, index: int) -> None:
        if self._rows:
            self._at = max(0, min(index, self.count - 1))
            self._key, self._steered = self._rows.key(self._at), True
            self._scroll()
            self.redraw()
            self.post_message(self.Moved())

    def toggle_mark(self) -> None:
        if self.cursor is not None:
            self.marks ^= {self._key}
            self.select(self._at + 1)

    def action_move(self, step: int) -> None:
        if self.count and self.cursor is None:
            self.select(max(self._top, min(self._at, self._top + self._page - 1)))
        elif 0 <= self._at + step < self.count:
            self.select(self._at + step)
        else:
            self.post_message(self.Overran(step))

    def action_page(self, step: int) -> None:
        self._top += step * self._page
        self.select(self._at + step * self._page)

    def action_jump(self, index: int) -> None:
        self.select(index % max(1, self.count))

    def action_open(self) -> None:
        if self.cursor is not None:
            self.post_message(self.Opened(self, self._key))
        elif self.count:
            self.action_move(0)

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is None or not self.count:
            return
        if offset.y < self._head:
            edge = GUTTER
            for column, width in self._widths.items():
                edge += width + GAP
                if offset.x < edge:
                    self.post_message(self.HeadingClicked(column))
                    return
        elif (index := self._top + offset.y - self._head) < self.count:
            self.select(index)
            if event.chain > 1:
                self.action_open()

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._wheel(event, 3)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._wheel(event, -3)

    def _wheel(self, event: events.MouseEvent, step: int) -> None:
        if self._top + self._page < self.count if step > 0 else self._top > 0:
            event.stop()
            self._top += step
            self.select(self._at + step)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return self.count + self._head if self.count else len(self.sentence(self._empty, width))

    def _scroll(self) -> None:
        # A cursor that the user never touched must not drag the view away from the top of a live sort.
        if self._steered:
            self._top = min(self._at, max(self._top, self._at - self._page + 1))
        self._top = max(0, min(self._top, self.count - self._page))

    def draw(self, width: int, height: int) -> list[Strip]:
        if not (rows := self._rows):
            return self.sentence(self._empty, width)
        self._scroll()
        visible = {at: rows.cells(at) for at in self.in_view}
        titles = [self._title(column, heading) for column, heading in enumerate(rows.headings)]
        wanted = self._measure(rows.headings, [titles, *visible.values()])
        self._widths = fit(rows.headings, wanted, width - GUTTER - 1, self.sorted_by and self.sorted_by[0])
        lines = [self.strip(self._line(Text(" "), titles, rows.headings))] * self._head
        for at, cells in visible.items():
            marked = rows.key(at) in self.marks
            gutter = Text("●", "bold magenta") if marked else Text(" ")
            line = self._line(gutter, cells, rows.headings)
            if marked:
                line.stylize("bold")
            strip = self.strip(line)
            lines.append(
                _lit(strip, width) if at == self.cursor and (self.has_focus or not self.can_focus) else strip
            )
        return lines

    def _title(self, column: int, heading: Heading) -> Text:
        if self.sorted_by and self.sorted_by[0] == column:
            return Text(heading.title + ("↓" if self.sorted_by[1] else "↑"), "bold")
        return Text(heading.title, "dim")

    def _measure(self, headings: Sequence[Heading], lines: list[Sequence[Cell]]) -> list[int]:
        """Columns only widen, so that they stand still while numbers change."""
        for heading, cells in zip(headings, zip(*lines, strict=True), strict=True):
            widths = (cell_len(cell.plain) for cell in cells if isinstance(cell, Text))
            self._wanted[heading] = max(self._wanted.get(heading, 1), max(widths, default=1))
        return [self._wanted[heading] for heading in headings]

    def _line(self, gutter: Text, cells: Sequence[Cell], headings: Sequence[Heading]) -> Text:
        line = Text.assemble(gutter)
        for column, width in self._widths.items():
            cell, heading = cells[column], headings[column]
            text = cell if isinstance(cell, Text) else cell(width)
            line.append_text(fitted(text, width, right=heading.right, cut_left=heading.cut_left))
            line.append(" " * GAP)
        return line


def _lit(strip: Strip, width: int) -> Strip:
    """The row as one calm bar, in the terminal's own two colours."""
    return Strip([Segment(strip.text, CURSOR)]).adjust_cell_length(width, CURSOR)
