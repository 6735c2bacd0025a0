"""What a reset and a reboot cure, and what they lose. Bad cooling and bad cables outlast both."""

from msgspec.structs import replace

from gpuctl.demo.state import services
from gpuctl.demo.state.boards import MIG_SLICES
from gpuctl.demo.state.machine import Machine
from gpuctl.model.gpu import Ecc
from gpuctl.model.port import Rises


def set_mig_mode(machine: Machine, gpu: int, on: bool) -> None:
    """It leaves no instance."""
    machine.change_gpu(gpu, mig_mode=on, mig_mode_pending=on, mig_slices=MIG_SLICES if on else None, mig=())


def reset_gpu(machine: Machine, gpu: int) -> None:
    """Only Ampere remembers its MIG mode. Lifetime counts stay."""
    state, board = machine.gpus[gpu], machine.board
    set_mig_mode(machine, gpu, bool(state.mig_mode_pending) and not board.hopper)
    machine.change_gpu(
        gpu,
        power_limit_w=board.limit_w,
        pcie_replays=0,
        ecc=replace(state.ecc or Ecc(), corrected_volatile=0, uncorrected_volatile=0),
        remaps=state.remaps and replace(state.remaps, pending=False),
        recovery_action="none",
    )


def switch_off(machine: Machine, now: float) -> None:
    machine.silent_since = now
    for hang_up in list(machine.hang_ups):
        hang_up()
    machine.tasks, machine.services, machine.sockets = {}, {}, {}
    machine.revision += 1


def switch_on(machine: Machine, now: float, boot_id: str) -> None:
    machine.silent_since, machine.booted_at, machine.kernel_log, machine.last_pid = None, now, [], 2000
    machine.host = replace(machine.host, boot_id=boot_id)
    for gpu in range(len(machine.gpus)):
        reset_gpu(machine, gpu)
        machine.change_gpu(gpu, status="ok", persistence=True)
    for place, port in enumerate(machine.ports):
        counters, rises = dict.fromkeys(port.counters, 0), Rises(port.rises.watched_s)
        machine.change_port(place, counters=counters, rises=rises, was_up=port.state == "active")
    services.start_all(machine)
