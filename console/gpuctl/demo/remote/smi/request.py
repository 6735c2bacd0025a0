"""One run of nvidia-smi: its options, and the GPUs that it is aimed at."""

from typing import NamedTuple

from gpuctl.demo.remote.call import Call
from gpuctl.demo.state.machine import Machine
from gpuctl.model.gpu import GpuState

IN_USE = "In use by another client"
INVALID = "Invalid combination of input arguments. Please run 'nvidia-smi -h' for help."
TERMINATING = "Terminating early due to previous errors."


class Exit(Exception):
    """Ends the run. What it has changed so far stays changed."""

    def __init__(self, status: int, *lines: str) -> None:
        self.status, self.lines = status, lines


class Request(NamedTuple):
    call: Call
    options: dict[str, str]
    places: list[int]

    @property
    def machine(self) -> Machine:
        return self.call.machine

    def reachable(self) -> list[tuple[int, GpuState]]:
        gpus = [(place, self.machine.gpus[place]) for place in self.places]
        for _, gpu in gpus:
            if gpu.status == "lost":
                raise Exit(15, no_handle(gpu))
        return gpus


def bus_id(gpu: GpuState) -> str:
    return f"0000{gpu.pci.upper()}"


def no_handle(gpu: GpuState) -> str:
    return f"Unable to determine the device handle for GPU{gpu.pci.upper()}: Unknown Error"
