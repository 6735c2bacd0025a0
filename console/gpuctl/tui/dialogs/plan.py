"""One action from preview to result. Only `y` runs it: Enter, which led here, does not."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar

from rich.text import Text
from textual import events, work
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.widget import Widget

from gpuctl.actions.checks import CHECKS
from gpuctl.actions.outcome import Outcome
from gpuctl.actions.plan import Action, Check, Plan
from gpuctl.model.errors import UsageError
from gpuctl.store.records import AnyRecord
from gpuctl.tui.dialogs.dialog import Dialog, Scroll
from gpuctl.tui.runs import Runs
from gpuctl.views import look
from gpuctl.views.pages.facts import Lines, said
from gpuctl.views.preview import conclusion, preview, progress
from gpuctl_widgets.sheet import Sheet


class PlanDialog(Dialog[Outcome | UsageError]):
    """It answers with the outcome, or with the error if what the user gave cannot be planned."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("n", "leave"),
        Binding("f", "force"),
        Binding("r", "again"),
        Binding("enter", "close"),
    ]

    def __init__(self, title: str, runs: Runs, build: Callable[[], Action]) -> None:
        super().__init__(title)
        self._runs = runs
        self._build = build
        self._forced: set[str] = set()
        self._ready: Plan | None = None
        self._shown_at = 0.0
        self._refusals: Sequence[Check] = ()
        self._run: asyncio.Task[Outcome] | None = None
        self._outcome: Outcome | None = None
        self._lines: list[Text] = []
        self._text, self._verdict = Sheet(), Sheet(classes="verdict")
        self._scroll = Scroll(self._text)

    def content(self) -> Iterable[Widget]:
        yield self._scroll

    def foot(self) -> Iterable[Widget]:
        yield self._verdict

    def on_mount(self) -> None:
        self._prepare()

    def _prepare(self) -> None:
        self._ready, self._refusals, self._outcome = None, (), None
        self._verdict.show(Text("Checking…", look.FAINT))
        self.hint(("esc", "cancel"))
        self._preview()

    @work
    async def _preview(self) -> None:
        try:
            plan = await self._runs.executor.prepare(self._build(), self._forced)
        except UsageError as error:
            self.answer(error)
            return
        self._lines = preview(plan)
        self._text.show(Lines(self._lines))
        if plan.refusals:
            self._refuse(plan.refusals)
        elif not plan.changes_something:
            self._verdict.show(Text("There is nothing to change.", "bold"))
            self.hint(("esc", "close"))
        else:
            self._ready, self._shown_at = plan, Message().time
            dry = " Dry run: nothing will be changed." * self._runs.dry_run
            self._verdict.show(said(f"{plan.title} on {plan.cluster}?{dry}", "bold"))
            self.hint(("y", "yes"), ("esc", "no"), ("j k", "scroll"))

    def _refuse(self, refusals: Sequence[Check]) -> None:
        self._refusals = refusals
        names = ", ".join(dict.fromkeys(check.name for check in refusals))
        first = ": ".join(filter(None, (refusals[0].target, refusals[0].detail)))
        why = said(f"✖ Refused by the check {names}: {first}", look.CRITICAL)
        self._verdict.show(Lines([why, Text("Nothing was changed.")]))
        force = [("f", f"force {names}")] if self._forceable else []
        self.hint(("esc", "close"), *force, ("r", "check again"), ("j k", "scroll"))

    @property
    def _forceable(self) -> bool:
        return bool(self._refusals) and all(CHECKS[check.name].forceable for check in self._refusals)

    def action_force(self) -> None:
        if self._forceable:
            self._forced |= {check.name for check in self._refusals}
            self._prepare()

    def action_again(self) -> None:
        if self._refusals:
            self._prepare()

    def key_y(self, event: events.Key) -> None:
        """A `y` that was typed before the plan showed is no answer to it."""
        if (plan := self._ready) is not None and event.time > self._shown_at:
            self._ready = None
            self._verdict.show(Text("Running…", "bold"))
            self.hint(("esc", "stop after this step"))
            self._lines.append(Text())
            self._run = self._runs.start(plan, self._progressed)
            self._conclude()

    def _progressed(self, record: AnyRecord) -> None:
        if self.is_attached:
            self._lines += progress(record)
            self._text.show(Lines(self._lines))
            self._scroll.scroll_end(animate=False)

    @work
    async def _conclude(self) -> None:
        assert self._run
        await asyncio.wait([self._run])
        run, self._run = self._run, None
        if run.cancelled():  # It was still checking, and had changed nothing.
            self.answer(None)
            return
        self._outcome = outcome = run.result()
        if outcome.refusals:
            self._refuse(outcome.refusals)
        else:
            self._verdict.show(Lines(conclusion(outcome)))
            self.hint(("enter", "close"), ("j k", "scroll"))
            self._scroll.scroll_end(animate=False)

    def action_close(self) -> None:
        if self._outcome:
            self.answer(self._outcome)

    def action_leave(self) -> None:
        if self._run:
            self._run.cancel()
            self._verdict.show(Text("Stopping after this step…", "bold"))
        else:
            self.answer(self._outcome)
