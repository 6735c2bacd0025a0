"""Hold and release: keep waiting jobs from starting, and let them start again."""

from collections.abc import Iterable
from typing import ClassVar

from gpuctl.actions.context import Context
from gpuctl.actions.jobs.target import JobAction, able, each_once, jobs_by_id, jobs_now, naming, states
from gpuctl.actions.plan import Action, Check, Log, Part, Proposal, Step
from gpuctl.actions.sending import Sight, send
from gpuctl.model.requests import Request
from gpuctl.model.scheduling import Job
from gpuctl.sources.scheduler import CanHold


class HoldStep(Step, frozen=True):
    job: str
    held: bool
    request: Request
    opposite: Request

    @property
    def commands(self) -> tuple[str, ...]:
        return (str(self.request),)

    @property
    def undo(self) -> tuple[str, ...]:
        return (str(self.opposite),)

    @property
    def reverse(self) -> Action:
        return Release((self.job,)) if self.held else Hold((self.job,))

    async def perform(self, context: Context, log: Log) -> str:
        async def look() -> Sight:
            jobs = await _holder(context).told_apart(self.job, await jobs_now(context, self.job))
            # A job that started before the hold reached it has no waiting part left, and is not held.
            if _to_change(jobs, self.held) or (self.held and not any(job.held for job in jobs)):
                return Sight(False, f"it is {states(jobs)}")
            return Sight(True, states(jobs) if self.held else f"released, and {states(jobs)}")

        return await send(context, log, self.request, look)


class _Holding(JobAction, frozen=True):
    reverses = True
    held: ClassVar[bool]
    effect: ClassVar[str]

    async def propose(self, context: Context) -> Proposal:
        named = await self.named(context)
        scheduler = _holder(context)
        ids = {
            target: naming(context).whole_job(jobs[0]) if jobs and jobs[0].id == target else target
            for target, jobs in named.items()
        }
        whole = named if list(ids.values()) == list(named) else await jobs_by_id(context, ids.values())
        whole = {job_id: await scheduler.told_apart(job_id, jobs) for job_id, jobs in whole.items()}
        checks, parts = [], []
        for target, job_id in ids.items():
            jobs = whole[job_id]
            if _to_change(jobs, self.held):
                requests = scheduler.hold(job_id), scheduler.release(job_id)
                request, opposite = requests if self.held else requests[::-1]
                parts.append(
                    Part(target, (HoldStep(self.verb.lower(), job_id, self.held, request, opposite),))
                )
            elif self.held and not any(job.held for job in jobs):
                detail = f"it is {states(jobs)}, and only a waiting job can be held"
                checks.append(Check("state", False, detail, target))
            else:
                parts.append(Part(target, note="already held" if self.held else f"not held: {states(jobs)}"))
        changed = each_once(_to_change(jobs, self.held) for jobs in whole.values())
        return Proposal(tuple(checks), tuple(parts), changed, self.effect if changed else "")


class Hold(_Holding, frozen=True, tag="hold"):
    verb = "Hold"
    held = True
    effect = "What waits stays in the queue, and does not start until it is released."


class Release(_Holding, frozen=True, tag="release"):
    verb = "Release"
    held = False
    effect = "What was held may start at once."


def _holder(context: Context) -> CanHold:
    return able(context, CanHold, "hold and release jobs")


def _to_change(jobs: Iterable[Job], held: bool) -> list[Job]:
    return [job for job in jobs if job.state == "pending" and job.held != held]
