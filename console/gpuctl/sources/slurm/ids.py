"""Slurm's job ids, which are more than numbers."""

import re

from msgspec import Struct

_MAX_TASKS_LENGTH = 60
_ID = re.compile(r"([0-9]{1,10})(?:_([0-9]+|\[[^\]]*\]?)|\+([0-9]{1,10}))?(?:\.(\w+))?")


class JobId(Struct, frozen=True):
    job: int
    task: str | None = None
    """`15`, or `[16-99%4]` for the tasks of an array that still wait."""
    component: int | None = None
    step: str | None = None


def parse_job_id(text: str) -> JobId:
    match = _ID.fullmatch(text)
    if not match:
        raise ValueError(f"{text[:40]!r} is not a job id")
    return JobId(int(match[1]), match[2], int(match[3]) if match[3] else None, match[4])


def shorten(text: str) -> str:
    """A long list of array tasks, cut where slurmrestd cuts it."""
    job, _, tasks = text.partition("_[")
    return f"{job}_[{tasks[:_MAX_TASKS_LENGTH]}...]" if len(tasks.rstrip("]")) > _MAX_TASKS_LENGTH else text


def job_order(text: str) -> tuple[int, bool, int]:
    """By number, with an array's tasks together and its waiting ones last."""
    parts = parse_job_id(text)
    task = parts.task or "0"
    return parts.job, not task.isdigit(), parts.component or (int(task[:10]) if task.isdigit() else 0)
