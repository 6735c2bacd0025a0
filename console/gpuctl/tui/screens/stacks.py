"""The stacks of a job's Python processes, read when the page opens."""

from collections.abc import Iterable
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.worker import Worker

from gpuctl.actions.stack_inquiry import dump_stacks
from gpuctl.model.errors import GpuctlError
from gpuctl.model.snapshot import Snapshot
from gpuctl.tui.panes import TextPane, entitle
from gpuctl.tui.subject import Subject
from gpuctl.tui.view import Page
from gpuctl.views import look
from gpuctl.views.joblog.stacks import stack_lines
from gpuctl.views.pages.facts import Lines, ago, said


class StacksPage(Page):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("r", "read")]

    _reader: Worker[None] | None = None
    _read_at: float | None = None

    def main(self) -> Iterable[Widget]:
        self._stacks = TextPane()
        yield self._stacks

    def on_mount(self) -> None:
        self.action_read()

    @property
    def subjects(self) -> list[Subject]:
        return [Subject("job", self.subject.name)]

    def update(self, snapshot: Snapshot) -> None:
        read = ago(snapshot.taken_at, self._read_at)
        entitle(self._stacks, "Python stacks" + f", read {read}" * bool(read), "r reads again")

    def action_read(self) -> None:
        if self._reader is None or self._reader.is_finished:
            self._read_at = None
            self._stacks.say("Asking py-spy on the job's nodes. No process is paused.")
            self._reader = self.run_worker(self._read())

    async def _read(self) -> None:
        try:
            stacks = await dump_stacks(self.cluster.dialer, self.cluster.monitor.snapshot, self.subject.name)
        except GpuctlError as error:
            self._stacks.show(said(f"▲ {error}", look.WARNING))
        else:
            self._read_at = stacks.at
            self._stacks.show(Lines(stack_lines(stacks)))
        self.update(self.cluster.monitor.snapshot)
