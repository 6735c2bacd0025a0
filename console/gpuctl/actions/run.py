"""One plan being carried out, with each step in the journal before it starts."""

import asyncio
import time
from collections.abc import Callable

from gpuctl.actions.context import Context
from gpuctl.actions.outcome import Outcome
from gpuctl.actions.plan import Part, Plan, Step
from gpuctl.model.errors import GpuctlError
from gpuctl.store.journal import JournalError, Writer
from gpuctl.store.records import AnyRecord, Ended, Ran, Result, StepBegan, StepEnded, TargetEnded, Verdict

BATCH = 8
MAX_OUTPUT = 16_384


class Run:
    def __init__(
        self,
        plan: Plan,
        context: Context,
        writer: Writer | None,
        on_record: Callable[[AnyRecord], None],
        journal_error: str | None = None,
    ) -> None:
        self._plan = plan
        self._context = context
        self._writer = writer
        self._on_record = on_record
        self._journal_error = journal_error
        self._stopping = False

    def stop(self) -> None:
        """Start no further step."""
        self._stopping = True

    async def to_the_end(self) -> Outcome:
        parts = self._plan.proposal.parts
        verdicts: list[TargetEnded] = []
        try:
            for start in range(0, len(parts), BATCH):
                verdicts += await asyncio.gather(*map(self._part, parts[start : start + BATCH]))
            found = {ended.verdict for ended in verdicts}
            result: Result = "failed" if "failed" in found else "stopped" if "skipped" in found else "done"
            self._record(Ended(result, at=time.time()))
        finally:
            if self._writer:
                self._writer.close()
        return Outcome(self._plan, result, tuple(verdicts), journal_error=self._journal_error)

    async def _part(self, part: Part) -> TargetEnded:
        verdict: Verdict = "unchanged"
        detail = part.note or ""
        for step in part.steps:
            if self._stopping:
                verdict, detail = "skipped", f"stopped before: {step.title}"
                break
            ok, detail = await self._step(part.target, step)
            verdict = "done" if ok else "failed"
            if not ok:
                break
        ended = TargetEnded(part.target, verdict, detail, at=time.time())
        self._record(ended)
        return ended

    async def _step(self, target: str, step: Step) -> tuple[bool, str]:
        def log(command: str, ok: bool, output: str) -> None:
            self._record(Ran(target, command, ok, output[-MAX_OUTPUT:], at=time.time()))

        self._record(StepBegan(target, step.title, step.commands, step.undo, at=time.time()))
        try:
            ok, detail = True, await step.perform(self._context, log)
        except GpuctlError as error:
            ok, detail = False, str(error)
        self._record(StepEnded(target, step.title, ok, detail, at=time.time()))
        return ok, detail

    def _record(self, record: AnyRecord) -> None:
        if self._writer:
            try:
                self._writer.write(record)
            except JournalError as error:
                self._journal_error = str(error)
                self._stopping |= "journal" not in self._plan.forced
        self._on_record(record)
