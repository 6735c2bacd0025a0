"""Writes what a run does to the journal, and to whoever is watching."""

import time
from collections.abc import Callable

from gpuctl.actions.context import Context
from gpuctl.model.burnin.results import Score
from gpuctl.model.program import NodeCommand
from gpuctl.store.journal import JournalError, Writer
from gpuctl.store.records import AboutTo, AnyRecord, Note, Ran, Settled

MAX_OUTPUT = 16_384


class Scribe:
    def __init__(
        self,
        context: Context,
        writer: Writer | None,
        on_record: Callable[[AnyRecord], None],
        error: str | None = None,
    ) -> None:
        self.error = error
        self.outputs: dict[str, str] = {}
        self.scores: dict[str, Score] = {}
        self._context = context
        self._writer = writer
        self._on_record = on_record

    def write(self, record: AnyRecord) -> None:
        """A journal that fails stops the action, unless that check was forced."""
        if self._writer:
            try:
                self._writer.write(record)
            except JournalError as error:
                self.error = str(error)
                if "journal" not in self._context.forced:
                    self._context.stopping.set()
        self._on_record(record)

    def close(self) -> None:
        if self._writer:
            self._writer.close()


class StepLog:
    def __init__(self, scribe: Scribe, target: str) -> None:
        self._scribe = scribe
        self._target = target

    def about_to(self, command: str, undo: tuple[NodeCommand, ...] = ()) -> None:
        self._scribe.write(AboutTo(self._target, command, undo, at=time.time()))

    def ran(self, command: str, ok: bool, output: str) -> None:
        self._scribe.write(Ran(self._target, command, ok, output[-MAX_OUTPUT:], at=time.time()))

    def settled(self) -> None:
        self._scribe.write(Settled(self._target, at=time.time()))

    def about(self, subject: str) -> "StepLog":
        return StepLog(self._scribe, subject)

    def scored(self, score: Score) -> None:
        self._scribe.scores[self._target] = score

    def printed(self, output: str) -> None:
        self._scribe.outputs[self._target] = self._scribe.outputs.get(self._target, "") + output

    def note(self, text: str, **facts: str) -> None:
        self._scribe.write(Note(self._target, text, facts, at=time.time()))
