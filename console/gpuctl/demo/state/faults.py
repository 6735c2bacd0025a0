"""What goes wrong in the demo, and when. A fault changes hardware only; jobs feel it from there."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from msgspec.structs import replace

from gpuctl.demo.state.machine import Machine
from gpuctl.demo.state.workloads import DAY, HOUR
from gpuctl.model.gpu import Ecc, RowRemaps
from gpuctl.model.port import FLAPS


class Fault(NamedTuple):
    name: str
    at: float
    """Seconds after the demo begins."""
    under: tuple[str, ...]
    """The workloads that it may strike, the likeliest first. Where none runs, it does not happen.

    With none named, it strikes an idle node.
    """
    strike: Callable[[Machine, int, float], None]
    """Given the machine, the GPU and the time."""
    scope: Literal["part", "node", "rack"] = "part"
    """One that takes a whole node would hide any other fault there, so it needs a node of its own."""
    least_nodes: int = 1
    """In a smaller cluster it does not happen: it would have no sound peers to stand out from."""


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


def _wear_out_a_row(machine: Machine, gpu: int, at: float) -> None:
    _remap(machine, gpu, at, 0x7C41D2A60)
    ecc = replace(machine.gpus[gpu].ecc or Ecc(), corrected_volatile=2, corrected_aggregate=57)
    machine.change_gpu(gpu, ecc=ecc, remaps=RowRemaps(1, 0, pending=True, failed=False))


def _fall_off_the_bus(machine: Machine, gpu: int, at: float) -> None:
    state = machine.gpus[gpu]
    _xid(machine, gpu, at, 79, "GPU has fallen off the bus.")
    machine.log(at, f"NVRM: GPU {state.pci}: GPU has fallen off the bus.")
    machine.log(at, f"NVRM: GPU {state.pci}: GPU serial number is {state.serial}.")
    machine.change_gpu(gpu, status="lost")


def _flip_two_bits(machine: Machine, gpu: int, at: float) -> None:
    device, row = _device(machine, gpu), 0xF3A85B7E0
    where = f"in the framebuffer at physAddr {row:#x} partition 4, subpartition 1"
    _xid(machine, gpu, at, 48, f"An uncorrectable double bit error (DBE) has been detected on GPU {where}.")
    _remap(machine, gpu, at, row)
    _xid(machine, gpu, at, 94, "Contained: SM (0x1). RST: No, D-RST: No")
    if task := machine.tasks.get(device):
        for channel in range(8, 16):
            _xid(machine, gpu, at, 94, f"pid={task.pid}, name=python, Ch {channel:08x}")
    _xid(machine, gpu, at, 154, "GPU recovery action changed from 0x0 (None) to 0x4 (Drain and Reset)")
    machine.change_gpu(
        gpu,
        ecc=replace(machine.gpus[gpu].ecc or Ecc(), uncorrected_volatile=1, uncorrected_aggregate=1),
        remaps=RowRemaps(0, 1, pending=True, failed=False),
        recovery_action="drain_and_reset",
    )
    machine.kill(device)


def _lose_cooling(machine: Machine, gpu: int, at: float) -> None:
    machine.badly_cooled |= {gpu}


def _drop_a_link(machine: Machine, gpu: int, at: float) -> None:
    port = machine.ports[gpu]
    errors = {} if machine.board.roce else {"link_downed": 1, "link_error_recovery": 3, "symbol_error": 12}
    machine.change_port(
        gpu,
        state="down",
        phys_state="Disabled" if machine.board.roce else "Polling",
        rate_gbps=None,
        width=None,
        counters=port.counters | errors,
        rises=replace(port.rises, hour=errors | {FLAPS: 1}),
    )


def _lose_two_lanes(machine: Machine, gpu: int, at: float) -> None:
    machine.change_port(gpu, width=2, rate_gbps=machine.board.nic.gbps / 2)


def _warm_the_air(machine: Machine, gpu: int, at: float) -> None:
    machine.warmer_air_c = 12


def _keep_an_old_driver(machine: Machine, gpu: int, at: float) -> None:
    machine.host = replace(machine.host, driver="580.95.05")


def _grow_slow(machine: Machine, gpu: int, at: float) -> None:
    machine.pace = 0.71


def _read_a_bad_address(machine: Machine, gpu: int, at: float) -> None:
    """The process dies, and its owner starts it again in the same allocation."""
    device = _device(machine, gpu)
    if task := machine.tasks.get(device):
        text = (
            f"pid={task.pid}, name=python, Ch 00000008, intr 00000000. MMU Fault: ENGINE GRAPHICS "
            "GPCCLIENT_T1_3 faulted @ 0x7f4e_1a200000. Fault is of type FAULT_PDE ACCESS_TYPE_VIRT_READ"
        )
        _xid(machine, gpu, at, 31, text)
        machine.run(device, task._replace(pid=machine.new_pid(), load=task.load._replace(since=at)))


def _freeze(machine: Machine, gpu: int, at: float) -> None:
    machine.silent_since = at


FAULTS = (
    Fault("remap-pending", -0.6 * HOUR, ("serve-13b",), _wear_out_a_row),
    Fault("thermal", 4, ("video-diffusion-xl",), _lose_cooling),
    Fault("off-the-bus", 20, ("llm-70b-pretrain",), _fall_off_the_bus),
    Fault("bad-address", 28, ("kernel-dev",), _read_a_bad_address),
    Fault("double-bit", 36, ("sft-13b",), _flip_two_bits),
    Fault("port-down", 44, ("sft-13b", "serve-7b"), _drop_a_link),
    Fault("frozen", 50, ("sft-13b", "moe-8x7b-ablation"), _freeze, scope="node"),
    Fault("odd-driver", -9 * DAY, ("tts-finetune",), _keep_an_old_driver, least_nodes=32),
    Fault("half-width", 56, ("asr-multilingual",), _lose_two_lanes, least_nodes=32),
    Fault("warm-rack", 30, ("protein-fold",), _warm_the_air, scope="rack", least_nodes=32),
    Fault("slow", -DAY, (), _grow_slow, least_nodes=128),
)
