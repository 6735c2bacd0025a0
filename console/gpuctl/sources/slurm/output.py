"""Reads the end of a job's output file, from where Slurm's commands run."""

import stat
from collections.abc import Awaitable, Callable, Sequence

from gpuctl.model.errors import SourceError
from gpuctl.model.scheduling import Job
from gpuctl.transport.host import Result


async def read_output(run: Callable[[Sequence[str]], Awaitable[Result]], job: Job, max_bytes: int) -> bytes:
    """The job's owner chose the path, so it may lead to a pipe, or to a file that only we can read."""
    if job.output == "/dev/null":
        return b""
    if job.output is None:
        raise SourceError("Slurm does not tell which file holds it")
    facts = _printed(await run(("stat", "-L", "-c", "%U %f", "--", job.output)))
    owner, _, mode = facts.decode(errors="replace").strip().rpartition(" ")
    if owner != job.user or not _is_regular(mode):
        raise SourceError(f"{job.output[:200]} is not a plain file of {job.user}")
    return _printed(await run(("tail", "-c", str(max_bytes), "--", job.output)))[-max_bytes:]


def _is_regular(mode: str) -> bool:
    try:
        return stat.S_ISREG(int(mode, 16))
    except (ValueError, OverflowError):
        return False


def _printed(result: Result) -> bytes:
    if result.status:
        said = result.stderr[-300:].decode(errors="replace").strip()
        raise SourceError(said or f"reading it ended with status {result.status}")
    return result.stdout
