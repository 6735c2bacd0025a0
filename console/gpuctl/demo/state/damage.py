"""What each fault does to a machine, given the GPU and the time. Jobs feel it from there."""

from msgspec.structs import replace

from gpuctl.demo.state import services
from gpuctl.demo.state.machine import Load, Machine
from gpuctl.model.gpu import Ecc, RowRemaps
from gpuctl.model.port import COUNTER_BITS, FLAPS, HOUR_S

FLAP_EVERY_S = 15
_BAD_ROW = 0xF3A85B7E0


def _xid(machine: Machine, gpu: int, at: float, code: int, text: str) -> None:
    state = machine.gpus[gpu]
    address = f"PCI:{state.pci.removesuffix('.0')}"
    # The driver introduces a GPU once, before its first Xid.
    introduction = f"NVRM: GPU at {address}: {state.uuid}"
    if all(message != introduction for _, message in machine.kernel_log):
        machine.log(at, introduction)
        machine.log(at, f"NVRM: GPU Board Serial Number: {state.serial}")
    machine.log(at, f"NVRM: Xid ({address}): {code}, {text}")


def _device(machine: Machine, gpu: int) -> int:
    """The first of the GPU's devices that has a process, or else -1."""
    return min((place for place in machine.tasks if machine.devices[place].gpu == gpu), default=-1)


def _remap(machine: Machine, gpu: int, at: float, row: int) -> None:
    _xid(
        machine,
        gpu,
        at,
        63,
        f"Row Remapper: New row ({row:#018x}) marked for remapping, reset gpu to activate.",
    )


def wear_out_a_row(machine: Machine, gpu: int, at: float) -> None:
    _remap(machine, gpu, at, 0x7C41D2A60)
    ecc = replace(machine.gpus[gpu].ecc or Ecc(), corrected_volatile=2, corrected_aggregate=57)
    machine.change_gpu(gpu, ecc=ecc, remaps=RowRemaps(1, 0, pending=True, failed=False))


def fall_off_the_bus(machine: Machine, gpu: int, at: float) -> None:
    state = machine.gpus[gpu]
    _xid(machine, gpu, at, 79, "GPU has fallen off the bus.")
    machine.log(at, f"NVRM: GPU {state.pci}: GPU has fallen off the bus.")
    machine.log(at, f"NVRM: GPU {state.pci}: GPU serial number is {state.serial}.")
    machine.change_gpu(gpu, status="lost")


def flip_two_bits(machine: Machine, gpu: int, at: float) -> None:
    _double_bit(machine, gpu, at)
    _remap(machine, gpu, at, _BAD_ROW)
    _contain(machine, gpu, at)
    _xid(machine, gpu, at, 154, "GPU recovery action changed from 0x0 (None) to 0x4 (Drain and Reset)")
    remaps = RowRemaps(0, 1, pending=True, failed=False)
    machine.change_gpu(gpu, remaps=remaps, recovery_action="drain_and_reset")


def run_out_of_rows(machine: Machine, gpu: int, at: float) -> None:
    _double_bit(machine, gpu, at)
    text = f"Row Remapper Error: ({_BAD_ROW:#018x}) - All reserved rows for bank are remapped"
    _xid(machine, gpu, at, 64, text)
    _contain(machine, gpu, at)
    ecc = replace(machine.gpus[gpu].ecc or Ecc(), uncorrected_aggregate=9)
    machine.change_gpu(gpu, ecc=ecc, remaps=RowRemaps(0, 8, pending=False, failed=True))


def _double_bit(machine: Machine, gpu: int, at: float) -> None:
    where = f"in the framebuffer at physAddr {_BAD_ROW:#x} partition 4, subpartition 1"
    _xid(machine, gpu, at, 48, f"An uncorrectable double bit error (DBE) has been detected on GPU {where}.")
    ecc = replace(machine.gpus[gpu].ecc or Ecc(), uncorrected_volatile=1, uncorrected_aggregate=1)
    machine.change_gpu(gpu, ecc=ecc)


def _contain(machine: Machine, gpu: int, at: float) -> None:
    device = _device(machine, gpu)
    _xid(machine, gpu, at, 94, "Contained: SM (0x1). RST: No, D-RST: No")
    if task := machine.tasks.get(device):
        for channel in range(8, 16):
            _xid(machine, gpu, at, 94, f"pid={task.pid}, name=python, Ch {channel:08x}")
        machine.crash(device, at, "RuntimeError: CUDA error: uncorrectable ECC error encountered")


def hang_the_firmware(machine: Machine, gpu: int, at: float) -> None:
    """The process that the line names is the first that asked, and no culprit."""
    text = (
        f"pid={machine.services.get(services.DCGM)}, name=nv-hostengine, Timeout after 6s of waiting for "
        f"RPC response from GPU{gpu} GSP! Expected function 76 (GSP_RM_CONTROL) (0x20802a02 0x8)."
    )
    _xid(machine, gpu, at, 119, text)
    machine.change_gpu(gpu, status="hung")


def clog_a_heat_sink(machine: Machine, gpu: int, at: float) -> None:
    machine.clogged |= {gpu}


def lose_cooling(machine: Machine, gpu: int, at: float) -> None:
    machine.badly_cooled |= {gpu}


def drop_a_link(machine: Machine, gpu: int, at: float) -> None:
    port = machine.ports[gpu]
    errors = {} if machine.board.roce else {"link_downed": 1, "link_error_recovery": 1, "symbol_error": 12}
    drops = min(port.rises.hour.get(FLAPS, 0) + 1, HOUR_S // FLAP_EVERY_S)
    counts = {
        name: min(port.counters[name] + rise, 2 ** COUNTER_BITS[name] - 1) for name, rise in errors.items()
    }
    machine.change_port(
        gpu,
        state="down",
        phys_state="Disabled" if machine.board.roce else "Polling",
        rate_gbps=None,
        width=None,
        counters=port.counters | counts,
        rises=replace(port.rises, hour={name: rise * drops for name, rise in (errors | {FLAPS: 1}).items()}),
    )


def train_a_link(machine: Machine, gpu: int, at: float) -> None:
    machine.change_port(gpu, state="active", phys_state="LinkUp", rate_gbps=machine.board.nic.gbps, width=4)


def lose_two_lanes(machine: Machine, gpu: int, at: float) -> None:
    machine.change_port(gpu, width=2, rate_gbps=machine.board.nic.gbps / 2)


def warm_the_air(machine: Machine, gpu: int, at: float) -> None:
    machine.warmer_air_c = 12


def keep_an_old_driver(machine: Machine, gpu: int, at: float) -> None:
    machine.host = replace(machine.host, driver="580.95.05")


def grow_slow(machine: Machine, gpu: int, at: float) -> None:
    machine.pace = 0.71


def read_a_bad_address(machine: Machine, gpu: int, at: float) -> None:
    device = _device(machine, gpu)
    if task := machine.tasks.get(device):
        text = (
            f"pid={task.pid}, name=python, Ch 00000008, intr 00000000. MMU Fault: ENGINE GRAPHICS "
            "GPCCLIENT_T1_3 faulted @ 0x7f4e_1a200000. Fault is of type FAULT_PDE ACCESS_TYPE_VIRT_READ"
        )
        _xid(machine, gpu, at, 31, text)
        machine.crash(device, at, "RuntimeError: CUDA error: an illegal memory access was encountered")


def crash_and_try_again(machine: Machine, gpu: int, at: float) -> None:
    """Its owner starts the program again in the same allocation."""
    device = _device(machine, gpu)
    if task := machine.tasks.get(device):
        read_a_bad_address(machine, gpu, at)
        machine.run(device, task._replace(pid=machine.new_pid(), load=task.load._replace(since=at)))


def deadlock(machine: Machine, gpu: int, at: float) -> None:
    """It waits for ever for its data loader, and keeps its memory."""
    device = _device(machine, gpu)
    if task := machine.tasks.get(device):
        machine.run(
            device, task._replace(stuck=True, load=Load(memory=task.load.memory, since=task.load.since))
        )


def fail_fabric_manager(machine: Machine, gpu: int, at: float) -> None:
    services.stop(machine, services.FABRIC_MANAGER)
    services.register_gpus(machine, "in_progress")


def freeze(machine: Machine, gpu: int, at: float) -> None:
    machine.silent_since = at


def cut_off(machine: Machine, gpu: int, at: float) -> None:
    machine.silent_since, machine.cut_off = at, True


def outlive_its_job(machine: Machine, gpu: int, at: float) -> None:
    deadlock(machine, gpu, at)
    if task := machine.tasks.get(device := _device(machine, gpu)):
        machine.run(device, task._replace(escaped=True))
