"""The step that sends jobs back to the queue. A new run may truncate their output, so its end is saved."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from gpuctl.actions.context import Context
from gpuctl.actions.jobs.target import ACTIVE, able, each_once, jobs_now, naming, states
from gpuctl.actions.plan import Check, Log, Step
from gpuctl.actions.sending import Sight, send
from gpuctl.model.errors import GpuctlError
from gpuctl.model.requests import Request
from gpuctl.model.scheduling import Job
from gpuctl.sources.scheduler import CanReadOutput, CanRequeue

TAIL_BYTES = 64 << 10
EFFECT = "A requeued job starts again from the top; the end of its output is saved first."


class Requeued(NamedTuple):
    """What the scheduler requeues as one: a job, an array task, or all parts of a heterogeneous job."""

    id: str
    jobs: tuple[Job, ...]
    request: Request


class RequeueStep(Step, frozen=True):
    repeats = True

    wholes: tuple[Requeued, ...]
    node: str | None = None
    """The node that is being emptied."""

    @property
    def commands(self) -> tuple[str, ...]:
        return tuple(str(whole.request) + self._remark(whole) for whole in self.wholes)

    def _remark(self, whole: Requeued) -> str:
        spans = self.node and len({node for job in whole.jobs for node in job.nodes}) > 1
        return "  # once, for all of its nodes" if spans else ""

    async def perform(self, context: Context, log: Log) -> str:
        async def one(whole: Requeued) -> str | GpuctlError:
            try:
                return await context.once(str(whole.request), lambda: _requeue(context, log, whole))
            except GpuctlError as error:
                return GpuctlError(f"job {whole.id}: {error.cause}", error.remedy)

        results = await asyncio.gather(*map(one, self.wholes))
        if failure := next((result for result in results if isinstance(result, GpuctlError)), None):
            raise failure
        return "; ".join(dict.fromkeys(map(str, results)))


class Requeuing(NamedTuple):
    checks: tuple[Check, ...]
    step: RequeueStep
    jobs: tuple[Job, ...]
    """With the other parts of a heterogeneous job, which go too."""


async def requeuing(context: Context, target: str, jobs: Sequence[Job], queue: Sequence[Job]) -> Requeuing:
    """A job that cannot be requeued is a refusal. It is never cancelled instead."""
    scheduler, names = able(context, CanRequeue, "requeue jobs"), naming(context)
    wholes = tuple(
        Requeued(whole, names.jobs_named(whole, queue), scheduler.requeue(whole))
        for whole in dict.fromkeys(map(names.whole_job, jobs))
    )
    checks = [await _check(context, target, whole.jobs[0]) for whole in wholes]
    step = RequeueStep("requeue", wholes, target if target in jobs[0].nodes else None)
    return Requeuing(tuple(checks), step, each_once(whole.jobs for whole in wholes))


async def _check(context: Context, target: str, job: Job) -> Check:
    if not job.requeueable:
        detail = f"job {job.id} of {job.user} cannot be requeued: it is interactive, or has --no-requeue"
        return Check("state", False, detail, target)
    try:
        await _tail(context, job, 1)
    except GpuctlError as error:
        return Check("output", False, _unsaved(job, error), target)
    return Check("output", True, "the end of the output can be saved", target)


async def _requeue(context: Context, log: Log, whole: Requeued) -> str:
    job = whole.jobs[0]  # A heterogeneous job's script runs in its first part.

    def same_run(jobs: Sequence[Job]) -> bool:
        return any(
            now.run == job.run and (now.state in ACTIVE if job.state in ACTIVE else now.state == job.state)
            for now in jobs
        )

    async def look() -> Sight:
        jobs = await jobs_now(context, whole.id)
        if same_run(jobs):
            return Sight(False, f"it is still {states(jobs)}")
        if any(now.state == "completing" for now in jobs):
            return Sight(True, "requeued, and still leaving its nodes", final=False)
        if jobs and all(now.state == "pending" or now.state in ACTIVE for now in jobs):
            return Sight(True, f"requeued, and {states(jobs)}")
        return Sight(False, f"it is {states(jobs)}, and not back in the queue")

    if job.run not in context.agreed:
        return f"job {whole.id} was not in the preview, and is left alone"
    # Requeuing a job that has ended meanwhile would run it again.
    if not same_run(await jobs_now(context, whole.id)):
        return f"job {whole.id} has left by itself"
    await _save_output(context, log, job)
    return await send(context, log, whole.request, look)


async def _save_output(context: Context, log: Log, job: Job) -> None:
    try:
        if tail := await _tail(context, job, TAIL_BYTES):
            path = context.journal.attach(context.id, f"job-{job.id}-output", tail)
            log.note(f"the end of job {job.id}'s output is in {path}")
    except GpuctlError as error:
        if "output" not in context.forced:
            raise GpuctlError(_unsaved(job, error), "--force output goes on without it") from None
        log.note(_unsaved(job, error))


async def _tail(context: Context, job: Job, size: int) -> bytes:
    return await able(context, CanReadOutput, "read a job's output").read_output(job, size)


def _unsaved(job: Job, error: GpuctlError) -> str:
    return f"job {job.id}'s output cannot be saved, and a new run may overwrite it: {error.cause}"
