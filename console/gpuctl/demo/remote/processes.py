"""A node's processes, as `ps`, `fuser`, `kill` and /proc show them."""

import re
from typing import NamedTuple

from gpuctl.demo.remote.call import Answer, Call, failure, printed
from gpuctl.demo.state import services
from gpuctl.demo.state.machine import Machine
from gpuctl.demo.state.services import PERSISTENCED, SERVICES

_SERVICE_START_TICKS = 2400


class _Process(NamedTuple):
    pid: int
    user: str
    args: str
    start_ticks: int
    cgroup: str

    @property
    def comm(self) -> str:
        return self.args.split()[0].rpartition("/")[2][:15]


def _processes(machine: Machine) -> dict[str, _Process]:
    daemons = (
        _Process(pid, *SERVICES[name], _SERVICE_START_TICKS, f"/system.slice/{name}.service")
        for name, pid in machine.services.items()
    )
    ranks = (
        _Process(
            task.pid, task.user, task.command, machine.start_ticks(task),
            f"/system.slice/slurmstepd.scope/job_{task.job}/step_0/user/task_{device}",
        )
        for device, task in machine.tasks.items()
    )  # fmt: skip
    return {str(process.pid): process for process in sorted((*daemons, *ranks))}


def ps(call: Call) -> Answer:
    """It knows `-o` with pid, user, comm and args, and `-p`."""
    options = dict(zip(call.args, call.args[1:], strict=False))
    fields = re.findall(r"\b(pid|user|comm|args)\b", options.get("-o", "pid,user,args"))
    rows = [
        " ".join(str(getattr(process, field)) for field in fields)
        for pid, process in _processes(call.machine).items()
        if "-p" not in options or pid in options["-p"].split(",")
    ]
    return printed(rows, 0 if rows else 1)


def cat(call: Call) -> Answer:
    path = " ".join(call.args)
    if path == "/proc/sys/kernel/random/boot_id":
        return printed([call.machine.host.boot_id])
    match = re.fullmatch("/proc/([0-9]+)/(stat|cgroup)", path)
    if not (match and (process := _processes(call.machine).get(match[1]))):
        return failure(f"cat: {path}: No such file or directory")
    if match[2] == "cgroup":
        return printed([f"0::{process.cgroup}"])
    return printed([f"{process.pid} ({process.comm}) S 1{' 0' * 17} {process.start_ticks}{' 0' * 30}"])


def fuser(call: Call) -> Answer:
    """Only root sees other users' processes."""
    machine, lines = call.machine, []
    for place, gpu in enumerate(machine.gpus):
        pids = services.clients(machine, place)
        if gpu.persistence and PERSISTENCED in machine.services:
            pids.append(machine.services[PERSISTENCED])
        if call.root and pids and f"/dev/nvidia{gpu.minor}" in call.args:
            lines.append((f"/dev/nvidia{gpu.minor}:", "".join(f" {pid:5}" for pid in sorted(pids))))
    # The pids go to stdout and all else to stderr, so the two make lines only when read together.
    return Answer(
        "".join(pids for _, pids in lines),
        "".join(f"{path}\n" for path, _ in lines),
        0 if lines else 1,
        together="".join(f"{path:20}{pids}\n" for path, pids in lines),
    )


def kill(call: Call) -> Answer:
    machine, pid = call.machine, (call.args or [""])[-1]
    if pid not in _processes(machine):
        return failure(f"kill: ({pid}): No such process")
    if not call.root:
        return failure(f"kill: ({pid}): Operation not permitted")
    for name in [name for name, main in machine.services.items() if main == int(pid)]:
        services.stop(machine, name)
    for device in [device for device, task in machine.tasks.items() if task.pid == int(pid)]:
        machine.kill(device)
    call.world.controller.notice(call.node, call.world.now)
    return Answer()
