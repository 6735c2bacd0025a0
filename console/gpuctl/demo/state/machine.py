"""One server: its GPUs, ports, processes and kernel log. Times are seconds since the demo began."""

from dataclasses import dataclass, field
from random import Random
from typing import Any, NamedTuple

from msgspec.structs import replace

from gpuctl.demo.state.boards import (
    CUDA,
    DRIVER,
    KERNEL,
    MIG_LAYOUTS,
    MIG_PROFILES,
    MIG_SLICES,
    PYTHON,
    Board,
    MigLayout,
)
from gpuctl.model.gpu import Ecc, Fabric, GpuState, MigInstance, NvLink, RowRemaps
from gpuctl.model.port import PortState
from gpuctl.model.readings import MIB
from gpuctl.model.report import HostInfo

_PORT_COUNTERS = dict.fromkeys(
    (
        "symbol_error", "link_error_recovery", "link_downed", "port_rcv_errors", "port_xmit_discards",
        "local_link_integrity_errors", "excessive_buffer_overrun_errors",
    ),
    0,
)  # fmt: skip


class Device(NamedTuple):
    """What a scheduler hands out: a whole GPU, or a MIG instance."""

    gres: str
    gpu: int
    mem_bytes: int
    mig: MigInstance | None = None


class Load(NamedTuple):
    """What a process asks of its device. Levels are shares of the device's limit."""

    util: float = 0
    power: float = 0
    memory: float = 0
    nvlink: float = 0
    fabric: float = 0
    unevenness: float = 0
    """How far utilisation falls between steps, as when a data loader cannot keep up."""
    step_s: float = 1
    pause_every_s: float = 1
    pause_s: float = 0
    """A checkpoint, or a person thinking."""
    offset_s: float = 0
    """Shared by the ranks of a job, so that they step and pause together."""
    since: float = 0


class Task(NamedTuple):
    """A process on a device."""

    pid: int
    user: str
    command: str
    job: int
    rank: int | None
    world_size: int | None
    load: Load


@dataclass(eq=False, slots=True)
class Machine:
    name: str
    board: Board
    host: HostInfo
    booted_at: float
    gpus: list[GpuState]
    ports: list[PortState]
    devices: list[Device]
    last_pid: int
    tasks: dict[int, Task] = field(default_factory=dict)
    """By position in `devices`."""
    kernel_log: list[tuple[float, str]] = field(default_factory=list)
    badly_cooled: frozenset[int] = frozenset()
    silent_since: float | None = None
    revision: int = 0
    """Counts changes, so that whoever reports on the machine need not compare it."""

    def new_pid(self) -> int:
        self.last_pid += 1
        return self.last_pid

    def run(self, device: int, task: Task) -> None:
        self.tasks[device] = task
        self.revision += 1

    def is_lost(self, device: int) -> bool:
        return self.gpus[self.devices[device].gpu].status == "lost"

    def is_running(self, device: int) -> bool:
        """Whether the device has a process that can make progress."""
        return device in self.tasks and self.silent_since is None and not self.is_lost(device)

    def kill(self, device: int) -> None:
        self.tasks.pop(device, None)
        self.revision += 1

    def change_gpu(self, gpu: int, **changes: Any) -> None:
        self.gpus[gpu] = replace(self.gpus[gpu], **changes)
        self.revision += 1

    def change_port(self, port: int, **changes: Any) -> None:
        self.ports[port] = replace(self.ports[port], **changes)
        self.revision += 1

    def spoil_cooling(self, gpu: int) -> None:
        self.badly_cooled |= {gpu}
        self.revision += 1

    def log(self, at: float, message: str) -> None:
        self.kernel_log.append((at, message))
        self.revision += 1


def build_machine(name: str, board: Board, mig: bool, rng: Random) -> Machine:
    gpus = _gpus(board, rng)
    if mig:
        first = rng.randrange(len(MIG_LAYOUTS))
        layouts = (MIG_LAYOUTS[(first + place) % len(MIG_LAYOUTS)] for place in range(len(gpus)))
        gpus = [_partitioned(gpu, board, layout, rng) for gpu, layout in zip(gpus, layouts, strict=True)]
    host = HostInfo(name, _uuid(rng), KERNEL, PYTHON, board.cpus, board.host_mem_mib * MIB, DRIVER, CUDA)
    ports = [
        PortState(
            f"mlx5_{place}", 1, "infiniband", "active", "LinkUp", board.port_gbps, 4,
            pci=_pci(bus + 1), netdev=f"ibp{bus + 1}s0", counters=_PORT_COUNTERS,
        )
        for place, bus in enumerate(board.buses)
    ]  # fmt: skip
    booted_at = -86400 * rng.uniform(9, 41)
    return Machine(
        name, board, host, booted_at, gpus, ports, _devices(gpus, board), rng.randrange(10**5, 3 * 10**6)
    )


def _gpus(board: Board, rng: Random) -> list[GpuState]:
    errors = {"crc": 0, "replay": 0, "recovery": 0}
    nvlinks = tuple(NvLink(link, True, board.nvlink_bytes_per_s, errors) for link in range(board.nvlinks))
    batch = 1_650_000_000_000 + rng.randrange(10**8, 5 * 10**9)
    return [
        GpuState(
            pci=_pci(bus),
            status="ok",
            index=index,
            uuid=f"GPU-{_uuid(rng)}",
            name=board.gpu_name,
            minor=index,
            serial=str(batch + index * 500 + rng.getrandbits(8)),
            module_id=board.module_ids[index],
            vbios=board.vbios,
            architecture=board.architecture,
            mem_total_bytes=board.mem_mib * MIB,
            power_limit_w=board.limit_w,
            sm_clock_max_mhz=board.max_mhz,
            temp_slowdown_c=None if board.hopper else board.slowdown_c,
            pcie_gen_max=board.pcie_gen,
            pcie_width_max=16,
            pcie_replays=0,
            persistence=True,
            ecc=Ecc(True, 0, 0, rng.randrange(40) if rng.random() < 0.1 else 0, 0),
            remaps=RowRemaps(0, 0, pending=False, failed=False),
            recovery_action="none",
            nvlinks=nvlinks,
            fabric=Fabric("completed") if board.hopper else None,
            mig_mode=False,
            mig_mode_pending=False,
        )
        for index, bus in enumerate(board.buses)
    ]


def _partitioned(gpu: GpuState, board: Board, layout: MigLayout, rng: Random) -> GpuState:
    instances = tuple(
        MigInstance(
            profile,
            gi=MIG_PROFILES[profile].instance_ids[start],
            ci=0,
            uuid=f"MIG-{_uuid(rng)}",
            start=start,
            size=MIG_PROFILES[profile].size,
            mem_total_bytes=board.mig_mib[profile] * MIB,
        )
        for start, profile in layout.items()
    )
    return replace(gpu, mig_mode=True, mig_mode_pending=True, mig_slices=MIG_SLICES, mig=instances)


def _devices(gpus: list[GpuState], board: Board) -> list[Device]:
    devices: list[Device] = []
    for place, gpu in enumerate(gpus):
        if gpu.mig_mode:
            devices += (Device(mig.profile, place, board.mig_mib[mig.profile] * MIB, mig) for mig in gpu.mig)
        else:
            devices.append(Device(board.gres, place, board.mem_mib * MIB))
    return devices


def _pci(bus: int) -> str:
    return f"0000:{bus:02x}:00.0"


def _uuid(rng: Random) -> str:
    digits = rng.randbytes(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"
