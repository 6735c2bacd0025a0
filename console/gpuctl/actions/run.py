"""One plan being carried out, with each step in the journal before it starts."""

import asyncio
import contextlib
import time
from collections.abc import Iterable, Sequence

import msgspec

from gpuctl.actions.context import Context
from gpuctl.actions.node.step import locked_runner
from gpuctl.actions.outcome import Outcome
from gpuctl.actions.plan import Part, Plan, Step, Stopped, Then, Waiting
from gpuctl.actions.scribe import Scribe, StepLog
from gpuctl.actions.service import restated
from gpuctl.model.errors import GpuctlError
from gpuctl.store.records import Ended, Result, StepBegan, StepEnded, TargetEnded, Verdict

AT_ONCE = 8

_RESULTS: dict[Verdict, Result] = {"failed": "failed", "waiting": "waiting", "skipped": "stopped"}


class Run:
    def __init__(self, plan: Plan, context: Context, scribe: Scribe) -> None:
        self._plan = plan
        self._context = context
        self._scribe = scribe
        self._turns = asyncio.Semaphore(AT_ONCE)

    async def to_the_end(self) -> Outcome:
        verdicts: list[TargetEnded] = []
        for batch in self._batches():
            if failed := next((ended.target for ended in verdicts if ended.verdict == "failed"), None):
                verdicts += [
                    self._ended(part, "skipped", f"not started, as {failed} failed") for part in batch
                ]
            else:
                verdicts += await asyncio.gather(*map(self._part, batch))
        found = {ended.verdict for ended in verdicts}
        result: Result = next((_RESULTS[verdict] for verdict in _RESULTS if verdict in found), "done")
        self._scribe.write(Ended(result, at=time.time()))
        return Outcome(self._plan, result, tuple(verdicts), journal_error=self._scribe.error)

    def _batches(self) -> list[Sequence[Part]]:
        parts, size = self._plan.proposal.parts, self._context.settings.batch_size
        if not self._plan.proposal.destructive:
            return [parts]
        busy = [part for part in parts if part.steps]
        # One goes alone, so that a mistake costs one node.
        first = [part for part in parts if not part.steps] + busy[:1]
        return [first, *(busy[start : start + size] for start in range(1, len(busy), size))]

    async def _part(self, part: Part) -> TargetEnded:
        if not part.steps:
            return self._ended(part, "unchanged", part.note or "")
        verdict: Verdict = "done"
        try:
            if part.locks and not self._context.stopping.is_set():
                await locked_runner(self._context, part.target)
            detail = await self._steps(part.target, part.steps)
        except GpuctlError as error:
            verdict = (
                "waiting"
                if isinstance(error, Waiting)
                else "skipped"
                if isinstance(error, Stopped)
                else "failed"
            )
            detail = str(error)
            if part.claim:
                await self._restate(
                    part.target, f"{part.claim}; {'failed: ' * (verdict == 'failed')}{error.cause}"
                )
        finally:
            await self._context.node(part.target).close()
        return self._ended(part, verdict, detail)

    async def _restate(self, node: str, text: str) -> None:
        """Whoever finds the node drained reads what became of the action."""
        with contextlib.suppress(GpuctlError):
            if step := await restated(self._context, node, text):
                await self._step(node, step)

    async def _steps(self, target: str, steps: Iterable[Step]) -> str:
        detail = ""
        for step in steps:
            async with contextlib.nullcontext() if step.waits or isinstance(step, Then) else self._turns:
                if self._context.stopping.is_set():
                    raise Stopped(f"stopped before: {step.title}")
                detail = await self._step(target, step)
        return detail

    async def _step(self, target: str, step: Step) -> str:
        reverse = msgspec.to_builtins(step.reverse)
        commands = () if isinstance(step, Then) else step.commands
        self._scribe.write(StepBegan(target, step.title, commands, step.undo, reverse, at=time.time()))
        try:
            if isinstance(step, Then):
                detail = await self._then(target, step)
            elif step.waits:
                detail = await self._wait(target, step)
            else:
                detail = await step.perform(self._context, StepLog(self._scribe, target))
        except GpuctlError as error:
            self._scribe.write(StepEnded(target, step.title, False, str(error), at=time.time()))
            raise
        said = "" if isinstance(step, Then) else detail  # Its last step has just said the same.
        self._scribe.write(StepEnded(target, step.title, True, said, at=time.time()))
        return detail

    async def _then(self, target: str, step: Then) -> str:
        proposal = await step.action.propose(self._context)
        for check in proposal.checks:
            if not check.passed and check.name not in self._plan.forced:
                raise GpuctlError(f"the check {check.name} stopped it: {check.detail}")
        (part,) = proposal.parts
        return await self._steps(target, part.steps) or part.note or ""

    async def _wait(self, target: str, step: Step) -> str:
        waiting = asyncio.ensure_future(step.perform(self._context, StepLog(self._scribe, target)))
        stopping = asyncio.ensure_future(self._context.stopping.wait())
        await asyncio.wait([waiting, stopping], return_when=asyncio.FIRST_COMPLETED)
        stopping.cancel()
        if waiting.cancel():
            await asyncio.wait([waiting])
            raise Waiting(f"left at: {step.title}")
        return waiting.result()

    def _ended(self, part: Part, verdict: Verdict, detail: str) -> TargetEnded:
        output, score = self._scribe.outputs.get(part.target, ""), self._scribe.scores.get(part.target)
        ended = TargetEnded(part.target, verdict, detail, output, score, at=time.time())
        self._scribe.write(ended)
        return ended
