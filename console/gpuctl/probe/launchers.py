"""What a process's environment and title say about its place in a distributed job."""

import json
import re
from typing import TYPE_CHECKING

from gpuctl.probe.files import whole_number

if TYPE_CHECKING:
    from gpuctl.probe.wire import Process

MAX_WORKER_CHARS = 40
MAX_TF_CONFIG_CHARS = 1 << 18

# The launcher, a variable that marks it, and those of the rank and the size. Launchers nest, and the inner
# ones come first: under torchrun, Slurm's rank is the launcher's. A batch script has rank 0 but no step.
_LAUNCHERS = (
    ("torchrun", "TORCHELASTIC_RESTART_COUNT", "RANK", "WORLD_SIZE"),
    ("DeepSpeed", "CROSS_RANK", "RANK", "WORLD_SIZE"),
    ("PyTorch", "RANK", "RANK", "WORLD_SIZE"),
    ("Horovod", "HOROVOD_RANK", "HOROVOD_RANK", "HOROVOD_SIZE"),
    ("Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MVAPICH", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("MPICH", "MPI_LOCALRANKID", "PMI_RANK", "PMI_SIZE"),
    ("PMI", "PMI_RANK", "PMI_RANK", "PMI_SIZE"),
    ("srun", "SLURM_STEP_ID", "SLURM_PROCID", "SLURM_NTASKS"),
)
_DASK = re.compile(r"\bdask[ -](?:cuda[ -])?worker\b|\b(?:distributed\.cli\.dask_worker|dask_cuda\.cli)\b")


def place_in_job(environ: "dict[str, str]", command: str = "", parent_command: str = "") -> "Process":
    """Workers of Ray and Dask have no rank, whatever they inherit from the `srun` that started their node."""
    if command.startswith("ray::"):
        return _place("Ray", worker=command[5:].partition(" ")[0])
    if _DASK.search(command) or _DASK.search(parent_command):  # Its nanny starts it by multiprocessing.
        return _place("Dask", worker="worker")
    task = _tensorflow(environ.get("TF_CONFIG", ""))
    if task:
        return task
    for launcher, mark, rank_variable, size_variable in _LAUNCHERS:
        rank = whole_number(environ.get(rank_variable, ""))
        if mark in environ and rank is not None:
            return _place(launcher, rank, whole_number(environ.get(size_variable, "")))
    return _place(None)


def _tensorflow(text: str) -> "Process | None":
    """The chief comes before the workers. Parameter servers and evaluators have no rank."""
    try:
        config = json.loads(text[:MAX_TF_CONFIG_CHARS])
        kind, index = config["task"]["type"], whole_number(str(config["task"]["index"]))
        chiefs, workers = (len(config["cluster"].get(name, ())) for name in ("chief", "worker"))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    if index is None or kind not in ("chief", "worker"):
        return None if index is None else _place("TensorFlow", worker=f"{kind!a} {index}".replace("'", ""))
    return _place("TensorFlow", index + chiefs * (kind == "worker"), chiefs + workers)


def _place(
    launcher: "str | None", rank: "int | None" = None, size: "int | None" = None, worker: str = ""
) -> "Process":
    return {
        "launcher": launcher,
        "rank": rank,
        "world_size": size,
        "worker": worker[:MAX_WORKER_CHARS] or None,
    }
