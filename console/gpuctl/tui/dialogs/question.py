"""Asks for one line of text."""

from collections.abc import Iterable

from textual.widget import Widget
from textual.widgets import Input

from gpuctl.model.text import one_line
from gpuctl.tui.dialogs.dialog import Dialog
from gpuctl.views import look
from gpuctl.views.pages.facts import said
from gpuctl_widgets.sheet import Sheet

MAX_LENGTH = 4096


class QuestionDialog(Dialog[str]):
    def __init__(self, title: str, about: str, prompt: str, default: str, error: str | None) -> None:
        super().__init__(title, ("enter", "preview"), ("ctrl+u", "clear"), ("esc", "cancel"))
        self._about = about
        self._prompt = prompt
        self._error = error
        self._input = Input(one_line(default), compact=True, max_length=MAX_LENGTH, select_on_focus=False)
        self._input.cursor_blink = False

    def content(self) -> Iterable[Widget]:
        yield Sheet(said(self._about, "bold"), classes="about")
        yield Sheet(said(self._prompt, look.FAINT))
        yield self._input
        if self._error:
            yield Sheet(said(f"▲ {self._error}", look.WARNING))

    def on_mount(self) -> None:
        self._input.cursor_position = len(self._input.value)
        self.set_focus(self._input)

    def on_input_submitted(self, message: Input.Submitted) -> None:
        self.answer(message.value)
