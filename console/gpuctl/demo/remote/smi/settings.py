"""A reset, persistence mode, the power limit and MIG mode."""

from collections.abc import Iterator

from gpuctl.demo.remote.smi.request import IN_USE, TERMINATING, Exit, Request, bus_id
from gpuctl.demo.state import power
from gpuctl.demo.state.services import FABRIC_MANAGER, clients

_REFUSED = "The following GPUs could not be reset:"


def reset(request: Request) -> Iterator[str]:
    """All of the GPUs or none."""
    machine, gpus = request.machine, request.reachable()
    alone = machine.board.hopper or FABRIC_MANAGER in machine.services
    if not alone and len(set(request.places)) < len(machine.gpus):
        raise Exit(3, _REFUSED, f"Resetting GPU {bus_id(gpus[0][1])} is not supported.")
    if busy := [gpu for place, gpu in gpus if gpu.persistence or clients(machine, place)]:
        raise Exit(255, _REFUSED, *(f"  GPU {bus_id(gpu)}: {IN_USE}" for gpu in busy))
    for place, gpu in gpus:
        power.reset_gpu(machine, place)
        yield f"GPU {bus_id(gpu)} was successfully reset."
    yield "All done."


def set_persistence(request: Request) -> Iterator[str]:
    on = request.options["-pm"] == "1"
    word = "Enabled" if on else "Disabled"
    for place, gpu in request.reachable():
        request.machine.change_gpu(place, persistence=on)
        said = f"Persistence mode is already {word}" if gpu.persistence == on else f"{word} persistence mode"
        yield f"{said} for GPU {bus_id(gpu)}."
    yield "All done."


def set_power_limit(request: Request) -> Iterator[str]:
    watts, board = float(request.options["-pl"]), request.machine.board
    for place, gpu in request.reachable():
        if not board.min_limit_w <= watts <= board.limit_w:
            wrong = f"Provided power limit {watts:.2f} W is not a valid power limit"
            bounds = f"between {board.min_limit_w:.2f} W and {board.limit_w:.2f} W"
            raise Exit(2, f"{wrong} which should be {bounds} for GPU {bus_id(gpu)}", TERMINATING)
        request.machine.change_gpu(place, power_limit_w=watts)
        yield f"Power limit for GPU {bus_id(gpu)} was set to {watts:.2f} W from {gpu.power_limit_w:.2f} W."
    yield "All done."


def set_mig_mode(request: Request) -> Iterator[str]:
    """Ampere's driver must reset the GPU. While anything has it open, the mode stays pending."""
    machine, on = request.machine, request.options["-mig"] == "1"
    verb = "enable" if on else "disable"
    for place, gpu in request.reachable():
        changes = gpu.mig_mode != on
        if changes and (gpu.mig or (machine.board.hopper and machine.tasks_on(place))):
            raise Exit(255, f"Unable to {verb} MIG Mode for GPU {bus_id(gpu)}: {IN_USE}", TERMINATING)
        machine.change_gpu(place, mig_mode_pending=on)
        if changes and not machine.board.hopper and clients(machine, place):
            yield f"Warning: MIG mode is in pending {verb} state for GPU {bus_id(gpu)}:{IN_USE}"
            continue
        if changes:
            power.set_mig_mode(machine, place, on)
        yield f"{verb.title()}d MIG Mode for GPU {bus_id(gpu)}"
    yield "All done."
