"""A plan's preview and its question. Only keys that were pressed with both in sight answer it."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar

from rich.text import Text
from textual import events, work
from textual.binding import Binding, BindingType
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from gpuctl.actions.checks import CHECKS
from gpuctl.actions.plan import Action, Check, Plan
from gpuctl.model.errors import UsageError
from gpuctl.tui.dialogs.consent import Consent
from gpuctl.tui.dialogs.dialog import Dialog, Scroll
from gpuctl.tui.runs import Runs
from gpuctl.views import look
from gpuctl.views.pages.facts import Lines, said
from gpuctl.views.preview import preview
from gpuctl_widgets.sheet import Sheet

OTHER_LINES = 8
"""The frame, the hints, the gaps, and the least of the preview that is worth calling shown."""
MAX_REFUSAL = 220
_SCROLLS = {"down": 1, "up": -1, "pagedown": 10, "pageup": -10, "end": 10**6, "home": -(10**6)}
_LETTERS = {"j": "down", "k": "up", "space": "pagedown", "G": "end", "g": "home"}


class _Verdict(Sheet):
    """It knows since when it has been on the screen."""

    since = math.inf
    open = False
    """Keys may answer what it shows."""

    def say(self, *lines: Text, open: bool = True) -> None:
        self.open, self.since = open, self.since if open else math.inf
        self.show(Lines(lines))

    def render_lines(self, crop: Region) -> list[Strip]:
        if self.open:
            self.since = min(self.since, Message().time)
        return super().render_lines(crop)


class PlanDialog(Dialog[Plan | UsageError], inherit_bindings=False):
    """It answers with the confirmed plan, or with the error if what the user gave cannot be planned."""

    AUTO_FOCUS = ""
    WIDTH = 140
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "leave", priority=True)]

    def __init__(self, title: str, runs: Runs, build: Callable[[], Action], hidden: str) -> None:
        """`hidden` names the marked rows that a filter hides."""
        super().__init__(title)
        self._runs = runs
        self._build = build
        self._hidden = [said(f"▲ Marked, and hidden by the filter: {hidden}", look.WARNING)] * bool(hidden)
        self._forced: set[str] = set()
        self._consent: Consent | None = None
        self._refusals: Sequence[Check] = ()
        self._text, self._verdict = Sheet(), _Verdict(classes="verdict")
        self._scroll = Scroll(self._text, can_focus=False)

    def content(self) -> Iterable[Widget]:
        yield self._scroll

    def foot(self) -> Iterable[Sheet]:
        yield self._verdict

    def on_mount(self) -> None:
        self._prepare()

    def _prepare(self) -> None:
        self._consent, self._refusals = None, ()
        self._verdict.say(Text("Checking…", look.FAINT), open=False)
        self.hint(("esc", "cancel"))
        self._preview()

    @work
    async def _preview(self) -> None:
        try:
            plan = await self._runs.executor.prepare(self._build(), self._forced)
        except UsageError as error:
            self.answer(error)
            return
        title, *rest = preview(plan)
        self._text.show(Lines([title, *self._hidden, *rest]))
        if plan.refusals:
            self._refuse(plan.refusals)
        elif plan.changes_something:
            self._consent = Consent(plan, dry_run=self._runs.cluster.settings.dry_run)
            self._ask()
        else:
            self._verdict.say(Text("There is nothing to change.", "bold"))
            self.hint(("esc", "close"))

    def _ask(self) -> None:
        if self._consent is None:
            return
        lines = self._consent.lines(self.app.console, self.room)
        if len(lines) + OTHER_LINES <= self.app.size.height:
            self._verdict.say(*lines)
            yes = ("enter", "go on") if self._consent.wanted else ("y", "yes")
            self.hint(yes, ("esc", "no"))
        else:
            self._verdict.say(Text("Too small to confirm.", look.WARNING), open=False)
            self.hint(("esc", "no"))

    def on_resize(self) -> None:
        self._ask()

    def _refuse(self, refusals: Sequence[Check]) -> None:
        self._refusals = refusals
        names = ", ".join(dict.fromkeys(check.name for check in refusals))
        first = ": ".join(filter(None, (refusals[0].target, refusals[0].detail)))
        why = said(f"✖ Refused by the check {names}: {first}", look.CRITICAL)
        why.truncate(MAX_REFUSAL, overflow="ellipsis")
        self._verdict.say(why, Text("Nothing was changed."))
        force = [("f", f"force {names}")] if self._forceable else []
        self.hint(("esc", "close"), *force, ("r", "check again"))

    @property
    def _forceable(self) -> bool:
        return bool(self._refusals) and all(CHECKS[check.name].forceable for check in self._refusals)

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        if self._consent and event.time > self._verdict.since:
            self._consent.add(event.text)
            self._ask()

    def on_key(self, event: events.Key) -> None:
        """Keys that were typed ahead are dropped, so that no letter of a name can force a check."""
        if event.time <= self._verdict.since:
            return
        consent = self._consent
        key = event.key if consent and consent.wanted else _LETTERS.get(event.key, event.key)
        if key in _SCROLLS:
            self._scroll.scroll_relative(y=_SCROLLS[key], animate=False, force=True)
        elif consent and consent.given_by(event):
            self.answer(consent.plan)
        elif consent and consent.wanted:
            self._ask()
        elif key in ("n", "q"):
            self.answer(None)
        elif key == "f" and self._forceable:
            self._forced |= {check.name for check in self._refusals}
            self._prepare()
        elif key == "r" and self._refusals:
            self._prepare()
