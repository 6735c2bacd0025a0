"""Asks for one line of text."""

from collections.abc import Iterable
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.widgets import Input

from gpuctl.actions.offer import Question
from gpuctl.model.text import one_line
from gpuctl.tui.dialogs.dialog import Dialog
from gpuctl.views import look
from gpuctl.views.pages.facts import Facts, said
from gpuctl_widgets.sheet import Sheet

MAX_LENGTH = 4096


class QuestionDialog(Dialog[str]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down", "usual(1)", priority=True),
        Binding("up", "usual(-1)", priority=True),
    ]

    def __init__(self, title: str, about: str, question: Question, given: str, error: str | None) -> None:
        choose = [("↑↓", "choose")] if question.usual else []
        super().__init__(title, ("enter", "next"), *choose, ("ctrl+u", "clear"), ("esc", "cancel"))
        self._about = about
        self._question = question
        self._error = error
        self._input = Input(one_line(given), compact=True, max_length=MAX_LENGTH, select_on_focus=False)
        self._input.cursor_blink = False

    def content(self) -> Iterable[Widget]:
        yield Sheet(said(self._about, "bold"), classes="about")
        yield Sheet(said(self._question.prompt, look.FAINT))
        yield self._input
        if self._error:
            yield Sheet(said(f"▲ {self._error}", look.WARNING))
        if self._question.usual:
            yield Sheet(Facts(self._question.usual, paired=False, label_style=look.ACCENT), classes="usual")

    def on_mount(self) -> None:
        self._input.cursor_position = len(self._input.value)
        self.set_focus(self._input)

    def action_usual(self, step: int) -> None:
        if answers := [answer for answer, _ in self._question.usual]:
            at = answers.index(self._input.value) + step if self._input.value in answers else 0
            self._input.value = answers[at % len(answers)]
            self._input.cursor_position = len(self._input.value)

    def on_input_submitted(self, message: Input.Submitted) -> None:
        self.answer(message.value)
