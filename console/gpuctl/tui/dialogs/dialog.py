"""The frame that every dialog shares."""

from collections.abc import Iterable
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalGroup, VerticalScroll
from textual.screen import ModalScreen
from textual.widget import Widget

from gpuctl.model.text import counted
from gpuctl.tui.footer import Hint, Hints
from gpuctl.tui.panes import entitle
from gpuctl_widgets.sheet import Sheet

Answer = TypeVar("Answer")

FRAME_LINES, FRAME_COLUMNS = 2, 4


class Dialog(ModalScreen[Answer | None]):
    """Esc closes it with no answer."""

    WIDTH: ClassVar[int] = 80
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "leave", priority=True)]

    def __init__(self, title: str, *hints: Hint) -> None:
        super().__init__()
        self._title = title
        self._hints = Sheet(Hints(hints), classes="hints")

    def content(self) -> Iterable[Widget]:
        raise NotImplementedError

    def foot(self) -> Iterable[Sheet]:
        """What stays in sight above the hints, however long the content."""
        return ()

    def compose(self) -> ComposeResult:
        frame = VerticalGroup(*self.content(), *self.foot(), self._hints, classes="frame")
        frame.styles.width = self.WIDTH
        entitle(frame, self._title)
        yield frame

    def on_resize(self) -> None:
        self._make_room()

    @property
    def room(self) -> int:
        """The columns inside the frame."""
        return max(1, min(self.app.size.width, self.WIDTH) - FRAME_COLUMNS)

    def _make_room(self) -> None:
        """The foot always keeps its lines, each part after a blank one: what scrolls above it gives way."""
        size = self.app.size
        kept = sum(1 + part.get_content_height(size, size, self.room) for part in (*self.foot(), self._hints))
        for scroll in self.query(Scroll):
            scroll.styles.max_height = max(1, size.height - kept - FRAME_LINES)

    def hint(self, *hints: Hint) -> None:
        self._hints.show(Hints(hints))
        self._make_room()

    def answer(self, answer: Answer | None) -> None:
        """Keys typed ahead may try to close it twice."""
        if self.is_active:
            self.dismiss(answer)

    def action_leave(self) -> None:
        self.answer(None)


class Scroll(VerticalScroll):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j", "scroll_down"),
        Binding("k", "scroll_up"),
        Binding("space", "page_down"),
    ]

    def on_mount(self) -> None:
        for measure in ("scroll_y", "virtual_size"):
            self.watch(self, measure, self.on_resize, init=False)

    def on_resize(self) -> None:
        """The frame says how much is out of sight."""
        above = round(self.scroll_y)
        below = self.virtual_size.height - self.size.height - above
        note = (
            f"↓ {counted(below, 'more line')}" if below > 0 else f"↑ {counted(above, 'line')}" * (above > 0)
        )
        assert isinstance(self.parent, Widget)
        self.parent.border_subtitle = note or None
