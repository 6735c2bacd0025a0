"""Follows a job's output, under what went wrong in it."""

import asyncio
import time
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.worker import Worker

from gpuctl.model.errors import GpuctlError
from gpuctl.model.joblog import EndedJob, LogReport
from gpuctl.model.scheduling import ON_NODES
from gpuctl.model.snapshot import Snapshot
from gpuctl.sources.joblog.tail import FOLLOW_S, JobTail, find_job, world_size
from gpuctl.tui.panes import TextPane, entitle
from gpuctl.tui.subject import Subject
from gpuctl.tui.view import Page
from gpuctl.views import look
from gpuctl.views.joblog.errors import ending, error_line, verdict
from gpuctl.views.joblog.window import Window
from gpuctl.views.pages.facts import Lines, ago, said


class LogPane(TextPane):
    """It follows the end. Scrolled back, it keeps the text that it had, so that nothing moves."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("pagedown,ctrl+f", "turn(1)"),
        Binding("pageup,ctrl+b", "turn(-1)"),
        Binding("g,home", "go(0)"),
        Binding("G,end", "go(None)"),
        Binding("n", "next_error"),
    ]

    def __init__(self) -> None:
        super().__init__(id="log")
        self.top: int | None = None
        self._shown = self._newest = list[str](), dict[int, str]()
        self._heading = ("Output", "")

    def feed(self, text: str, report: LogReport) -> None:
        marks = {error.line - 1: look.WARNING for error in report.errors if error.role != "warning"}
        if report.first:
            marks[report.first.line - 1] = look.CRITICAL
        self._newest = text.removesuffix("\n").split("\n") if text else [], marks
        self.action_go(self.top)

    def head(self, title: str, note: str) -> None:
        self._heading = title, note
        note = note if self.top is None else "paused; G follows"
        entitle(self, title, note + "; n next error" * bool(self._shown[1]))

    def action_go(self, top: int | None) -> None:
        if top is None:
            self._shown = self._newest
        self.top, (lines, marks) = top, self._shown
        self.head(*self._heading)
        if lines:
            self.show(Window(lines, top, marks))
        else:
            self.say("It has printed nothing.")

    def action_step(self, step: int) -> None:
        count = len(self._shown[0])
        if self.top is not None:
            self.action_go(max(0, self.top + step) if self.top + step < count else None)
        elif step < 0 and count:
            self.action_go(max(0, count - self.size.height + step))

    def action_turn(self, step: int) -> None:
        self.action_step(step * max(1, self.size.height // 2))

    def action_next_error(self) -> None:
        if marks := sorted(self._shown[1]):
            self.action_go(next((at for at in marks if self.top is not None and at > self.top), marks[0]))

    def on_mouse_scroll_up(self) -> None:
        self.action_step(-3)

    def on_mouse_scroll_down(self) -> None:
        self.action_step(3)


class OutputPage(Page):
    """A read that fails is not repeated unasked: on a hung mount, each would leave a process behind."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("r", "read")]

    _reader: Worker[None] | None = None
    _read_at: float | None = None
    _state = "reading"
    _path: str | None = None

    def compose(self) -> ComposeResult:
        self._errors, self._log = TextPane("Errors", id="errors"), LogPane()
        self._errors.can_focus = False
        yield from (self._errors, self._log)

    def on_mount(self) -> None:
        self.action_read()

    @property
    def subjects(self) -> list[Subject]:
        return [Subject("job", self.subject.name)]

    def update(self, snapshot: Snapshot) -> None:
        read = ago(time.time(), self._read_at)
        note = self._state + f", read {read}" * bool(read)
        self._log.head(self._path or "Output", note)

    def action_read(self) -> None:
        if self._reader is None or self._reader.is_finished:
            self._errors.say("Reading...")
            self._reader = self.run_worker(self._follow())

    async def _follow(self) -> None:
        monitor, scheduler = self.cluster.monitor, self.cluster.scheduler
        tail: JobTail | None = None
        ended: EndedJob | None = None
        told: list[Text] = []
        try:
            while True:
                job, ended = await find_job(scheduler, monitor.snapshot.jobs, self.subject.name)
                if tail is None or tail.job.run != job.run:
                    tail, told, self._path = JobTail(scheduler, job), [], job.output
                if await tail.read() != b"" or not told:
                    report = await tail.report(world_size(monitor.snapshot, job))
                    told = [*verdict(report, cut=tail.cut), *map(error_line, report.errors)]
                    self._log.feed(tail.text, report)
                self._read_at = time.time()
                self._tell("following" if job.state in ON_NODES else f"job {job.state}", told, ended)
                if job.state not in ON_NODES:
                    return
                await asyncio.sleep(FOLLOW_S)
        except GpuctlError as error:
            self._tell("stopped; r tries again", [said(f"▲ {error}", look.WARNING), *told], ended)

    def _tell(self, state: str, lines: list[Text], ended: EndedJob | None) -> None:
        self._state = state
        account = list(ending(ended)) if ended else []
        self._errors.show(Lines([*lines[:1], *account[:1], *lines[1:], *account[1:]]))
        self.update(self.cluster.monitor.snapshot)
