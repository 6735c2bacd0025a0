"""The files to which jobs print, on the file system that all hosts share."""

import math

from gpuctl.demo.remote import slurm_words as words
from gpuctl.demo.remote.call import Answer, Call, failure, printed
from gpuctl.demo.state.job import Job

_KEPT_LINES = 200
_ABSENT = "No such file or directory"


def stat(call: Call) -> Answer:
    """Whatever format it is given, it prints the owner and the mode."""
    path = (call.args or [""])[-1]
    job = _writer(call, path)
    return printed([f"{job.user} 81a4"]) if job else failure(f"stat: cannot statx '{path}': {_ABSENT}")


def tail(call: Call) -> Answer:
    path = (call.args or [""])[-1]
    if not (job := _writer(call, path)):
        return failure(f"tail: cannot open '{path}' for reading: {_ABSENT}")
    lines = _lines(job, call.world.now)
    size = dict(zip(call.args, call.args[1:], strict=False)).get("-c", "")
    return Answer(printed(lines).stdout[-int(size) :]) if size.isdecimal() else printed(lines[-10:])


def _writer(call: Call, path: str) -> Job | None:
    jobs = call.world.controller.jobs.values()
    return next((job for job in jobs if job.started_at is not None and words.output(job) == path), None)


def _lines(job: Job, now: float) -> list[str]:
    """A line for each step, until it stalls or ends."""
    until = min(at for at in (now, job.stalled_at, job.ends_at) if at is not None)
    steps = int((until - (job.started_at or 0)) / job.load.step_s) if job.load.util else 0
    lines = [f"+ srun {job.work.command}"] if steps <= _KEPT_LINES else []
    for step in range(max(1, steps - _KEPT_LINES), steps + 1):
        loss = 1.6 + 9 / math.sqrt(step + 1) + 0.02 * math.sin(step * step)
        lines.append(
            f"step {step:7} | loss {loss:.4f} | {job.load.step_s + 0.03 * math.sin(step):.2f} s/step"
        )
    return lines
