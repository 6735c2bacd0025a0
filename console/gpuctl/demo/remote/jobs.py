"""Cancelling, requeuing, holding and releasing jobs."""

import re
from collections.abc import Callable

from gpuctl.demo.remote.call import Answer, Call, failure
from gpuctl.demo.state.job import Job

_ID = re.compile(r"([0-9]{1,10})(?:\+([0-9])|_\[?([0-9,-]{1,200})\]?)?")
_SPAN = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10}))?")


def scancel(call: Call) -> Answer:
    """It says nothing of a job that has ended or never was."""
    if not call.args:
        return failure("scancel: error: No job identification provided")
    controller, filters = call.world.controller, dict(arg.partition("=")[::2] for arg in call.args)
    texts = call.args
    if filters.keys() == {"--user", "--name"}:
        wanted = filters["--user"], filters["--name"]
        texts = [str(job.id) for job in controller.jobs.values() if (job.user, job.work.name) == wanted]
    for text in texts:
        if not _ID.fullmatch(text):
            return failure(f"scancel: error: Invalid job id {text}")
        for job in _named(call, text):
            if job.state in ("PENDING", "RUNNING"):
                controller.cancel(job, call.world.now)
    return Answer()


def requeue(call: Call, args: list[str]) -> Answer:
    def change(job: Job) -> None:
        if job.state != "PENDING":
            call.world.controller.requeue(job, call.world.now)

    return _each(call, args, change)


def hold(call: Call, args: list[str]) -> Answer:
    def change(job: Job) -> None:
        job.held = "JobHeldAdmin"
        job.reason = job.held if job.state == "PENDING" else job.reason

    return _each(call, args, change)


def release(call: Call, args: list[str]) -> Answer:
    def change(job: Job) -> None:
        job.held, job.reason = None, "None" if job.reason == job.held else job.reason

    return _each(call, args, change)


def _each(call: Call, args: list[str], change: Callable[[Job], None]) -> Answer:
    text = " ".join(args)
    jobs = _named(call, text)
    for job in jobs:
        change(job)
    return Answer() if jobs else failure(f"Invalid job id specified for job {text}")


def _named(call: Call, text: str) -> list[Job]:
    """The number of an array or of a heterogeneous job names all of it."""
    if not (match := _ID.fullmatch(text)):
        return []
    controller, number = call.world.controller, int(match[1])
    jobs = [job for job in controller.jobs.values() if number in (job.id, job.array_id)]
    if match[3]:
        spans = [range(int(first), int(last or first) + 1) for first, last in _SPAN.findall(match[3])]
        chosen = ((job, [n for n in job.array_tasks if any(n in span for span in spans)]) for job in jobs)
        return [controller.set_apart(job, tasks) for job, tasks in chosen if tasks]
    if jobs and jobs[0].components and jobs[0].components[0].id == number:
        jobs = list(jobs[0].components)
    return jobs[int(match[2]) :][:1] if match[2] else jobs
