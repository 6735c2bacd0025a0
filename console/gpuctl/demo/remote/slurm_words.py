"""How Slurm spells times, ranges, resources and job ids."""

import time
from collections.abc import Iterable
from itertools import groupby

from gpuctl.demo.remote.call import Call
from gpuctl.demo.state.job import Job
from gpuctl.demo.state.site import Node
from gpuctl.model.hostlist import fold

VERSION = "24.11.5"
CPUS_PER_GPU = 12
CPUS_PER_MIG = 2
MIB_PER_CPU = 8000


def moment(call: Call, at: float | None, missing: str = "Unknown") -> str:
    """The demo's hosts keep UTC."""
    if at is None:
        return missing
    layout = call.env.get("SLURM_TIME_FORMAT", "")
    return time.strftime(layout if "%" in layout else "%FT%T", time.gmtime(call.world.epoch + at))


def span(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    return f"{f'{days}-' if days else ''}{hour:02}:{minute:02}:{second:02}"


def ranges(numbers: Iterable[int]) -> str:
    """`0-3,6`."""
    runs = (list(run) for _, run in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0]))
    return ",".join(f"{run[0][1]}-{run[-1][1]}" if len(run) > 1 else str(run[0][1]) for run in runs)


def hostlist(nodes: Iterable[Node]) -> str:
    return fold(node.name for node in nodes)


def held_gres(gres: str, devices: Iterable[int]) -> str:
    held = list(devices)
    return f"gpu:{gres}:{len(held)}(IDX:{ranges(held) or 'N/A'})"


def cpus_per_device(job: Job) -> int:
    return CPUS_PER_MIG if job.work.gres else CPUS_PER_GPU


def job_tres(job: Job) -> str:
    cpus = job.gpus * cpus_per_device(job)
    return (
        f"cpu={cpus},mem={cpus * MIB_PER_CPU}M,node={job.work.nodes},billing={cpus},"
        f"gres/gpu={job.gpus},gres/gpu:{job.gres}={job.gpus}"
    )


def tres_per_node(job: Job) -> str:
    return f"gres/gpu:{job.gres}:{job.work.gpus}"


def array_tasks(job: Job) -> str:
    """`15`, or for the tasks that wait, `16-99%8`."""
    tasks = ranges(job.array_tasks)
    return f"{tasks}%{job.work.array[1]}" if job.work.array and len(job.array_tasks) > 1 else tasks


def job_label(job: Job) -> str:
    if job.components:
        return f"{job.components[0].id}+{job.components.index(job)}"
    if job.array_id is None:
        return str(job.id)
    return (
        f"{job.array_id}_[{array_tasks(job)}]"
        if len(job.array_tasks) > 1
        else f"{job.array_id}_{array_tasks(job)}"
    )


def start_time(job: Job, now: float) -> float | None:
    return job.eligible_at if job.started_at is None and job.eligible_at > now else job.started_at


def end_time(job: Job) -> float | None:
    """Until a job ends, Slurm knows only its limit."""
    if job.state == "RUNNING" and job.started_at is not None:
        return job.started_at + job.work.limit_s
    return job.ends_at


def work_dir(job: Job) -> str:
    return f"/home/{job.user}/{job.work.name}"


def script(job: Job) -> str:
    return f"{work_dir(job)}/run.sbatch"


def program(job: Job) -> str:
    name = next((word for word in job.work.command.split() if word.endswith(".py")), "main.py")
    return f"{work_dir(job)}/{name}"


def output(job: Job) -> str:
    started_task = len(job.array_tasks) == 1
    return f"{work_dir(job)}/slurm-{job_label(job) if started_task else job.id}.out"
