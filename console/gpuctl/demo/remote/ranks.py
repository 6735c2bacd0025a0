"""The inside of a job's processes: their stacks by `py-spy`, and their environments by `grep`."""

import json
import re

from gpuctl.demo.remote import slurm_words as words
from gpuctl.demo.remote.call import Answer, Call, failure, printed
from gpuctl.demo.state.machine import Task

_PACKAGES, _LIBRARY = "/opt/venv/lib/python3.12/site-packages", "/usr/lib/python3.12"
# Innermost first.
_WORKING = (
    ("_engine_run_backward", _PACKAGES, "torch/autograd/graph.py", 825),
    ("backward", _PACKAGES, "torch/autograd/__init__.py", 347),
)
_WAITING = (("synchronize", _PACKAGES, "torch/cuda/__init__.py", 954),)
_STUCK = (
    ("wait", _LIBRARY, "threading.py", 359),
    ("get", _LIBRARY, "queue.py", 180),
    ("_try_get_data", _PACKAGES, "torch/utils/data/dataloader.py", 1243),
    ("__next__", _PACKAGES, "torch/utils/data/dataloader.py", 701),
)
_DENIED = (
    "Permission Denied: Try running again with elevated permissions by going 'sudo env \"PATH=$PATH\" !!'"
)
_SITE_SETTINGS = {"NCCL_DEBUG": "WARN", "NCCL_IB_HCA": "mlx5", "NCCL_SOCKET_IFNAME": "eno1"}


def py_spy(call: Call) -> Answer:
    if call.args[:-1] != ["dump", "--nonblocking", "--json", "--pid"]:
        return failure("The demo knows only: py-spy dump --nonblocking --json --pid PID", 2)
    if not (task := _task(call, call.args[-1])):
        return failure("Error: Failed to get process executable name. Check that the process is running.")
    if not call.root:
        return failure(_DENIED)
    if not task.command.startswith("python"):
        return failure("Error: Failed to find python version from target process")
    job = call.world.controller.jobs.get(task.job)
    folder, _, name = (words.program(job) if job else f"/home/{task.user}/main.py").rpartition("/")
    inner = _STUCK if task.stuck else _WAITING if job and job.missing_ranks else _WORKING
    own = ("train_step", folder, name, 198 if task.stuck else 214), ("<module>", folder, name, 402)
    frames = [
        {"name": function, "filename": f"{root}/{path}", "short_filename": path, "line": line}
        for function, root, path, line in (*inner, *own)
    ]
    thread = {"pid": task.pid, "os_thread_id": task.pid, "thread_name": "MainThread", "frames": frames}
    return printed([json.dumps([thread], indent=2)])


def grep(call: Call) -> Answer:
    """It knows `grep -azxHE PATTERN /proc/PID/environ...`, and prints what the pattern would admit."""
    if call.args[:1] != ["-azxHE"]:
        return failure("The demo's grep reads only the ranks and NCCL settings of processes.", 2)
    found, errors = "", ""
    for path in call.args[2:]:
        named = re.fullmatch("/proc/([0-9]+)/environ", path)
        if task := named and _task(call, named[1]):
            found += "".join(f"{path}:{name}={value}\0" for name, value in _environment(task).items())
        else:
            errors += f"grep: {path}: No such file or directory\n"
    return Answer(found, errors, 2 if errors else 0 if found else 1)


def _task(call: Call, pid: str) -> Task | None:
    return next((task for task in call.machine.tasks.values() if str(task.pid) == pid), None)


def _environment(task: Task) -> dict[str, object]:
    if task.rank is None:
        return {}
    return {
        "RANK": task.rank,
        "WORLD_SIZE": task.world_size,
        "TORCHELASTIC_RESTART_COUNT": 0,
        **_SITE_SETTINGS,
    }
