"""The frame that every dialog shares."""

from collections.abc import Iterable
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalGroup, VerticalScroll
from textual.screen import ModalScreen
from textual.widget import Widget

from gpuctl.tui.footer import Hint, Hints
from gpuctl.tui.panes import entitle
from gpuctl_widgets.sheet import Sheet

Answer = TypeVar("Answer")

FRAME_LINES = 2


class Foot(VerticalGroup):
    """It always keeps its room: what scrolls above it gives way."""

    def on_resize(self) -> None:
        self.make_room()

    def make_room(self) -> None:
        for scroll in self.screen.query(Scroll):
            scroll.styles.max_height = max(1, self.screen.size.height - self.outer_size.height - FRAME_LINES)


class Dialog(ModalScreen[Answer | None]):
    """Esc closes it with no answer."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "leave", priority=True)]

    def __init__(self, title: str, *hints: Hint) -> None:
        super().__init__()
        self._title = title
        self._hints = Sheet(Hints(hints), classes="hints")

    def content(self) -> Iterable[Widget]:
        raise NotImplementedError

    def foot(self) -> Iterable[Widget]:
        """What stays in sight above the hints, however long the content."""
        return ()

    def compose(self) -> ComposeResult:
        foot = Foot(*self.foot(), self._hints)
        frame = VerticalGroup(*self.content(), foot, classes="frame")
        entitle(frame, self._title)
        yield frame

    def on_resize(self) -> None:
        for foot in self.query(Foot):
            foot.make_room()

    def hint(self, *hints: Hint) -> None:
        self._hints.show(Hints(hints))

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
