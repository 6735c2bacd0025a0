"""Which jobs an id names, and how Slurm's commands must be given it."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from gpuctl.model.errors import UsageError
from gpuctl.model.scheduling import Job
from gpuctl.sources.slurm.ids import JobId, parse_job_id

MAX_ID_LENGTH = 200
MAX_TASK = 4_000_001  # Slurm's own limit.

_TASKS = re.compile(r"([0-9]{1,7})(?:-([0-9]{1,7})(?::([1-9][0-9]{0,6}))?)?")
_THROTTLE = re.compile(r"%[0-9]+")
_CUT = "...]"


class JobNames:
    def jobs_named(self, job_id: str, jobs: Iterable[Job]) -> tuple[Job, ...]:
        """An array's or a heterogeneous job's number names all of it, as it does for scancel."""
        wanted = _checked(job_id)
        named = []
        for job in jobs:
            found = parse_job_id(job.id)
            if wanted.task and found.task and wanted.job == found.job:
                ours, theirs = _tasks(wanted.task), _tasks(found.task)
                if _overlap(ours, theirs):
                    named.append(job if found.task.isdigit() else replace(job, id=job_id))
                elif job.id.endswith(_CUT) and _last(ours) > _last(theirs):
                    raise _cut_short(wanted)
            elif wanted in (found, JobId(found.job)) or job_id in job.aliases:
                named.append(job)
        return tuple(named)

    def whole_job(self, job: Job) -> str:
        """Slurm requeues and holds a heterogeneous job only as a whole."""
        return job.id.partition("+")[0]


def argument(text: str) -> str:
    """squeue shows an array's limit and step, which scancel does not take."""
    wanted = _checked(text)
    if wanted.task is None or wanted.task.isdigit():
        return text
    spans = (
        f"{tasks[0]}-{tasks[-1]}" if tasks.step == 1 and len(tasks) > 1 else ",".join(map(str, tasks))
        for tasks in _tasks(wanted.task)
    )
    return f"{wanted.job}_[{','.join(spans)}]"


def _checked(text: str) -> JobId:
    try:
        wanted = parse_job_id(text)
        if text.endswith(_CUT):
            raise _cut_short(wanted)
        closed = text.count("[") == text.count("]")
        usable = wanted.job and not wanted.step and closed and len(text) <= MAX_ID_LENGTH
        if usable and (wanted.task is None or _tasks(wanted.task)):
            return wanted
    except ValueError:
        pass
    raise UsageError(f"{text[:40]!r} is not a job id", "Write it as 4211, 7002_15, 7002_[16-99] or 7001+1")


def _cut_short(array: JobId) -> UsageError:
    cause = f"the list of array {array.job}'s waiting tasks is too long to be read whole"
    return UsageError(cause, f"Name the whole array, {array.job}")


def _tasks(text: str) -> list[range]:
    """Of a list that is cut short, those that can be read. Empty for one that is malformed."""
    listed = text.rpartition(",")[0] if text.endswith(_CUT) else text
    tasks = []
    for part in _THROTTLE.sub("", listed.strip("[]")).split(","):
        if not (match := _TASKS.fullmatch(part)):
            return []
        tasks.append(range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)))
    return tasks if all(one and one.stop <= MAX_TASK for one in tasks) else []


def _last(tasks: list[range]) -> int:
    return max((one[-1] for one in tasks), default=-1)


def _overlap(ours: list[range], theirs: list[range]) -> bool:
    return any(
        task in one and task in other
        for one in ours
        for other in theirs
        for task in range(max(one.start, other.start), min(one.stop, other.stop))
    )
