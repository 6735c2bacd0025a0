"""The bottom line: the keys that work here, or for a few seconds, what just happened."""

from collections.abc import Sequence

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text
from textual.timer import Timer

from gpuctl.views import look
from gpuctl.views.pages.banner import spread
from gpuctl.views.pages.facts import said
from gpuctl_widgets.sheet import Sheet

Hint = tuple[str, str]
"""A key and what it does."""

MESSAGE_S = 6.0


class Hints:
    """The first are the last to go on a narrow screen."""

    def __init__(self, hints: Sequence[Hint], always: Sequence[Hint] = ()) -> None:
        self._left = [(rank, _hint(*hint)) for rank, hint in enumerate(hints, 1)]
        self._right = [(0, _hint(*hint)) for hint in always]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield spread(self._left, self._right, options.max_width, "   " if options.max_width > 100 else "  ")


def _hint(key: str, does: str) -> Text:
    return Text.assemble((key, "bold"), " ", (does, look.FAINT))


class Footer(Sheet):
    _hints = Hints(())
    _message_timer: Timer | None = None

    def hint(self, hints: Sequence[Hint]) -> None:
        self._hints = Hints(hints, [("?", "help"), ("q", "quit")])
        if self._message_timer is None:
            self.show(self._hints)

    def tell(self, message: str, style: str = look.PLAIN) -> None:
        self.hush()
        self._message_timer = self.set_timer(MESSAGE_S, self.hush)
        self.show(said(message, style))

    def hush(self) -> None:
        if self._message_timer:
            self._message_timer.stop()
            self._message_timer = None
            self.show(self._hints)
