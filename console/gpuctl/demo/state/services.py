"""The daemons of a server."""

from typing import NamedTuple

from gpuctl.demo.state.machine import Machine
from gpuctl.model.gpu import Fabric, FabricState

PERSISTENCED, FABRIC_MANAGER, DCGM, SLURMD = (
    "nvidia-persistenced",
    "nvidia-fabricmanager",
    "nvidia-dcgm",
    "slurmd",
)


class Service(NamedTuple):
    user: str
    command: str


SERVICES = {
    PERSISTENCED: Service("nvidia-persistenced", "/usr/bin/nvidia-persistenced --persistence-mode"),
    FABRIC_MANAGER: Service(
        "root", "/usr/bin/nv-fabricmanager -c /usr/share/nvidia/nvswitch/fabricmanager.cfg"
    ),
    DCGM: Service("root", "/usr/bin/nv-hostengine -n"),
    SLURMD: Service("root", "/usr/sbin/slurmd --systemd"),
}


def start(machine: Machine, name: str) -> None:
    if name not in machine.services:
        machine.services[name] = machine.new_pid()
        machine.revision += 1
        if name == FABRIC_MANAGER:
            register_gpus(machine, "completed")


def register_gpus(machine: Machine, state: FabricState) -> None:
    for place, gpu in enumerate(machine.gpus):
        if gpu.fabric and gpu.fabric.state != state:
            machine.change_gpu(place, fabric=Fabric(state))


def start_all(machine: Machine) -> None:
    for name in SERVICES:
        start(machine, name)


def stop(machine: Machine, name: str) -> None:
    machine.services.pop(name, None)
    machine.revision += 1


def clients(machine: Machine, gpu: int) -> list[int]:
    """The processes that have the GPU open, apart from the persistence daemon."""
    monitor = [machine.services[DCGM]] if DCGM in machine.services else []
    return monitor + [task.pid for task in machine.tasks_on(gpu)]
