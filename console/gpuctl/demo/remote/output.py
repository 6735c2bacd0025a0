"""The files to which jobs print, on the file system that all hosts share."""

import math
import time
from collections.abc import Iterator
from itertools import pairwise

from gpuctl.demo.remote import slurm_words as words
from gpuctl.demo.remote.call import Answer, Call, failure, printed
from gpuctl.demo.state.controller import WATCHDOG_S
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
    lines = _lines(call, job)
    size = dict(zip(call.args, call.args[1:], strict=False)).get("-c", "")
    return Answer(printed(lines).stdout[-int(size) :]) if size.isdecimal() else printed(lines[-10:])


def _writer(call: Call, path: str) -> Job | None:
    jobs = (*call.world.controller.jobs.values(), *call.world.controller.forgotten)
    return next((job for job in jobs if job.started_at is not None and words.output(job) == path), None)


def _lines(call: Call, job: Job) -> list[str]:
    until = call.world.now if job.state == "RUNNING" else job.ends_at or 0
    return [*_steps(job, until), *_crashes(job), *_ending(call, job)]


def _steps(job: Job, until: float) -> list[str]:
    """The last of them."""
    done, steps = 0, []
    for (since, pace), (end, _) in pairwise([*job.paces, (until, 0)]):
        count = int(max(0, end - since) * pace / job.load.step_s) if job.load.util else 0
        steps += [(done + n + 1, job.load.step_s / pace) for n in range(count)[-_KEPT_LINES:]]
        done += count
    return [f"+ srun {job.work.command}"] * (done <= _KEPT_LINES) + [
        f"step {step:7} | loss {1.6 + 9 / math.sqrt(step + 1) + 0.02 * math.sin(step * step):.4f} | "
        f"{step_s + 0.03 * math.sin(step):.2f} s/step"
        for step, step_s in steps[-_KEPT_LINES:]
    ]


def _crashes(job: Job) -> Iterator[str]:
    for crash in job.crashes:
        label = "" if crash.task.rank is None else f"[rank{crash.task.rank}]: "
        yield f"{label}Traceback (most recent call last):"
        yield f'{label}  File "{words.program(job)}", line 214, in train_step'
        yield f"{label}{crash.error}"


def _ending(call: Call, job: Job) -> Iterator[str]:
    if job.state in ("CANCELLED", "NODE_FAIL"):
        why = " DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS" * (job.state == "NODE_FAIL")
        host, when = next(iter(job.devices)).name, words.moment(call, job.ends_at)
        yield f"slurmstepd: error: *** JOB {job.id} ON {host} CANCELLED AT {when}{why} ***"
    elif job.state == "FAILED" and (job.ends_at or 0) - (job.stalled_at or 0) >= WATCHDOG_S:
        when = time.strftime("%m%d %H:%M:%S", time.gmtime(call.world.epoch + (job.ends_at or 0))).lstrip("0")
        silent = job.missing_ranks
        for rank in (rank for rank in range(job.gpus) if rank not in silent):
            yield (
                f"[rank{rank}]:[E{when}.{104729 * (rank + 1000) % 10**9:09} ProcessGroupNCCL.cpp:616] "
                f"[Rank {rank}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=918204, "
                "OpType=ALLREDUCE, NumelIn=131072000, NumelOut=131072000, Timeout(ms)=600000) "
                f"ran for {600_000 + rank % 97} milliseconds before timing out."
            )
