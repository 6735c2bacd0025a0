"""The base of the Line API widgets: it repaints only the lines that changed."""

from itertools import zip_longest

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

_PLAIN = Style()


class Canvas(Widget):
    ALLOW_SELECT = False

    def __init__(self, *, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self._lines: list[Strip] = []
        self._drawn_at = Size()
        self._ground = _PLAIN

    def draw(self, width: int, height: int) -> list[Strip]:
        """The visible lines, from the top."""
        raise NotImplementedError

    def redraw(self) -> None:
        width, height = self.size
        if not width or not height:
            return
        old, self._lines, self._drawn_at = self._lines, self.draw(width, height), self.size
        pairs = enumerate(zip_longest(old, self._lines))
        if changed := [Region(0, y, width, 1) for y, (before, now) in pairs if before != now]:
            self.refresh(*changed)

    def render_lines(self, crop: Region) -> list[Strip]:
        if self.size and self.size != self._drawn_at:  # The resize event comes only after this paint.
            self._lines, self._drawn_at = self.draw(*self.size), self.size
        self._ground = self.rich_style  # Too slow to work out for each line.
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        line = self._lines[y] if y < len(self._lines) else Strip([])
        return line.adjust_cell_length(self.size.width, _PLAIN).apply_style(self._ground)

    def strip(self, text: Text) -> Strip:
        console = self.app.console
        segments = Segment.apply_style(text.render(console), console.get_style(text.style))
        return Strip(segment for segment in segments if segment.text)

    def sentence(self, text: Text, width: int) -> list[Strip]:
        """The text wrapped to the width, for a widget that has nothing else to show."""
        return [self.strip(Text(" ") + line) for line in text.wrap(self.app.console, max(1, width - 2))]

    def on_resize(self) -> None:
        self.redraw()

    def on_focus(self) -> None:
        self.call_later(self.redraw)

    def on_blur(self) -> None:
        self.call_later(self.redraw)
