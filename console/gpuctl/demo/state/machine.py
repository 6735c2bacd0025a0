"""One server: its GPUs, ports, processes and kernel log. Times are seconds since the demo began."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec.structs import replace

from gpuctl.demo.state.boards import Board
from gpuctl.model.chassis import Chassis
from gpuctl.model.gpu import GpuState, MigInstance
from gpuctl.model.port import PortState
from gpuctl.model.readings import MIB
from gpuctl.model.report import HostInfo
from gpuctl.model.storage import Storage

TICKS_PER_S = 100
CLOGGED_PACE = 0.77
SPIN_POWER = 0.03
_STRAGGLER_PACE = 0.6
_KEPT_CRASHES = 256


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
    stuck: bool = False
    """It is alive, and gives its GPU nothing to do."""
    escaped: bool = False
    """The end of its job does not end it."""


class Crash(NamedTuple):
    at: float
    task: Task
    error: str


@dataclass(eq=False, slots=True)
class Machine:
    name: str
    board: Board
    host: HostInfo
    booted_at: float
    gpus: list[GpuState]
    ports: list[PortState]
    storage: Storage
    """Without its traffic."""
    chassis: Chassis
    last_pid: int
    devices: list[Device] = field(default_factory=list)
    """As slurmd last registered them. A MIG instance among them may have been destroyed since."""
    services: dict[str, int] = field(default_factory=dict)
    """The pid of each that runs."""
    sockets: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The user that holds the lock or the pause, and what it says of itself."""
    hang_ups: set[Callable[[], None]] = field(default_factory=set)
    """Each cuts one connection to it."""
    tasks: dict[int, Task] = field(default_factory=dict)
    """By position in `devices`."""
    kernel_log: list[tuple[float, str]] = field(default_factory=list)
    badly_cooled: frozenset[int] = frozenset()
    clogged: frozenset[int] = frozenset()
    """GPUs that the driver keeps at their highest working temperature, short of a hardware slowdown."""
    crashes: deque[Crash] = field(default_factory=lambda: deque(maxlen=_KEPT_CRASHES))
    warmer_air_c: float = 0
    pace: float = 1
    """Of its NVLinks against those of its peers. No reading shows it, but a benchmark does."""
    silent_since: float | None = None
    cut_off: bool = False
    """Its switch is dead, which no reboot mends."""
    revision: int = 0
    """Counts changes, so that whoever reports on the machine need not compare it."""

    def new_pid(self) -> int:
        self.last_pid += 1
        return self.last_pid

    def run(self, device: int, task: Task) -> None:
        self.tasks[device] = task
        self.revision += 1

    def is_lost(self, device: int) -> bool:
        return self.gpus[self.devices[device].gpu].status != "ok"

    def is_running(self, device: int) -> bool:
        """Whether the device has a process that can make progress."""
        task = self.tasks.get(device)
        return bool(task and not task.stuck and self.silent_since is None and not self.is_lost(device))

    def obstacle(self, device: int) -> str | None:
        """The error that a new process would die of."""
        gpu = self.gpus[self.devices[device].gpu]
        if gpu.fabric and gpu.fabric.state != "completed":
            return (
                "RuntimeError: Unexpected error from cudaGetDeviceCount(). Did you run some cuda functions "
                "before calling NumCudaDevices() that might have already set an error? "
                "Error 802: system not yet initialized"
            )
        if squatter := self.tasks.get(device):
            gib = self.devices[device].mem_bytes / 2**30
            return (
                f"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU {gpu.index} "
                f"has a total capacity of {gib:.2f} GiB of which 1.12 GiB is free. "
                f"Process {squatter.pid} has {gib * squatter.load.memory:.2f} GiB memory in use."
            )
        return None

    def present_devices(self) -> list[Device]:
        """What slurmd would find now, with whole GPUs first."""
        gpus = [(place, gpu) for place, gpu in enumerate(self.gpus) if gpu.status != "lost"]
        board = self.board
        whole = [Device(board.gres, place, board.mem_mib * MIB) for place, gpu in gpus if not gpu.mig_mode]
        return whole + [
            Device(mig.profile, place, mig.mem_total_bytes or 0, mig)
            for place, gpu in gpus
            for mig in gpu.mig
            if mig.ci is not None
        ]

    def tasks_on(self, gpu: int) -> list[Task]:
        return [task for device, task in self.tasks.items() if self.devices[device].gpu == gpu]

    def start_ticks(self, task: Task) -> int:
        return round((task.load.since - self.booted_at) * TICKS_PER_S)

    def kill(self, device: int) -> None:
        self.tasks.pop(device, None)
        self.revision += 1

    def crash(self, device: int, at: float, error: str) -> None:
        self.crashes.append(Crash(at, self.tasks[device], error))
        self.kill(device)

    def change_gpu(self, gpu: int, **changes: Any) -> None:
        self.gpus[gpu] = replace(self.gpus[gpu], **changes)
        self.revision += 1

    def change_port(self, port: int, **changes: Any) -> None:
        self.ports[port] = replace(self.ports[port], **changes)
        self.revision += 1

    def pace_of(self, device: int, load: Load) -> float:
        """Under 1 where the device's cooling or its port slows a process down."""
        gpu = self.devices[device].gpu
        if gpu in self.badly_cooled or (load.fabric and self.ports[gpu].width != 4):
            return _STRAGGLER_PACE
        return CLOGGED_PACE if gpu in self.clogged else 1

    def log(self, at: float, message: str) -> None:
        self.kernel_log.append((at, message))
        self.revision += 1
