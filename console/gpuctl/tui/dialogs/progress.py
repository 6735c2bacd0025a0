"""An action while it runs, and how it ended. Leaving it does not stop the action."""

from collections.abc import Iterable
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.widget import Widget

from gpuctl.tui.dialogs.dialog import Dialog, Scroll
from gpuctl.tui.runs import Run
from gpuctl.views import look
from gpuctl.views.journal import unechoed
from gpuctl.views.pages.facts import Lines, said
from gpuctl.views.preview import progress
from gpuctl_widgets.sheet import Sheet

BEAT_S = 0.2
MAX_ENDING = 6
"""A longer ending, such as a command's output, scrolls with the rest."""


class ProgressDialog(Dialog[bool], inherit_bindings=False):
    """It answers `None` if it was left before the end, else whether to make a refused plan again."""

    WIDTH = 140
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "leave", priority=True),
        Binding("enter", "close"),
        Binding("s", "stop"),
        Binding("r", "again"),
        Binding("q", "quit"),
    ]

    def __init__(self, run: Run) -> None:
        super().__init__(f"{run.plan.title} on {run.plan.cluster}")
        self._run = run
        self._told = 0
        self._ended = False
        self._lines: list[Text] = []
        self._text, self._verdict = Sheet(), Sheet(classes="verdict")
        self._scroll = Scroll(self._text)

    def content(self) -> Iterable[Widget]:
        yield self._scroll

    def foot(self) -> Iterable[Sheet]:
        yield self._verdict

    def on_mount(self) -> None:
        self._clock = self.set_interval(BEAT_S, self._follow)
        self._follow()

    def _follow(self) -> None:
        run = self._run
        records = unechoed(run.records)
        news = [line for record in records[self._told :] for line in progress(record)]
        self._told = len(records)
        if (outcome := run.outcome) is None:
            self._verdict.show(said(f"▸ {run.doing}", f"bold {look.ACCENT}"))
            stop = [] if run.stopping else [("s", "stop after this step")]
            self.hint(("esc", "leave it running"), *stop, ("q", "stop and quit"))
        elif not self._ended:
            self._ended = True
            self._clock.stop()
            ending = run.ending
            if sum(1 + line.cell_len // self.room for line in ending) > MAX_ENDING and len(ending) > 1:
                news, ending = [*news, Text(), *ending[:-1]], ending[-1:]
            self._verdict.show(Lines(ending))
            again = [("r", "check again")] if outcome.refusals else []
            self.hint(("enter", "close"), *again)
        following = self._scroll.is_vertical_scroll_end
        if news:
            self._lines += news
            self._text.show(Lines(self._lines))
        if following:
            self._scroll.scroll_end(animate=False)

    def action_stop(self) -> None:
        self._run.stop()
        self._follow()

    def action_close(self) -> None:
        if self._ended:
            self.answer(False)

    def action_again(self) -> None:
        if self._ended and (outcome := self._run.outcome) and outcome.refusals:
            self.answer(True)

    def action_leave(self) -> None:
        self.answer(False if self._ended else None)

    def action_quit(self) -> None:
        if self._ended:
            self.answer(False)
        else:
            self.app.exit()
