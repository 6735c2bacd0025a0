"""One node's fake hardware, and the ways in which a test plants readings and faults in it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, Self
from uuid import uuid4

import psutil
import pynvml

from tests.lab.hardware import restart
from tests.lab.hardware.board import Board
from tests.lab.hardware.files import publish
from tests.lab.hardware.infiniband import Port
from tests.lab.hardware.kernel_log import KernelLog
from tests.lab.hardware.library import NAME, call_names
from tests.lab.hardware.models import MODELS
from tests.lab.hardware.state import Fault, Gpu, Process, State, add_instance, idle_gpu

EVERY_CALL = "*"


class NodeHardware:
    """Builds a healthy, idle node under `root`, which other users can read if they can reach it.

    `gpu` is always a slot: the index that the GPU has while none is missing. A call is named as in
    nvml.h: with `_v2` it is that version, and without it every version. An error is named without its
    NVML_ERROR_. Every change takes effect at a stroke, in processes that are already running.
    """

    def __init__(
        self,
        root: Path,
        name: str,
        model: str = "h100",
        gpus: int = 8,
        *,
        library: Path,
        ports: int = 2,
        driver: str = "580.105.08",
    ) -> None:
        self.root, self.name = root.resolve(), name
        self.board = Board(self.root)
        self.kernel_log = KernelLog(self.root)
        self.ports = [Port(self.root, number, MODELS[model].port_rate) for number in range(ports)]
        self._library = library
        self._new = State(name, model, driver, [idle_gpu(name, MODELS[model], slot) for slot in range(gpus)])
        self.reset()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for port in self.ports:
            port.stop_traffic()
        self.release()

    def reset(self) -> None:
        """Back to new: no fault, no planted reading, a fresh kernel log and another boot id."""
        self.model = self._new.model
        self.board.replace(self._new)
        publish(self.root / "lib" / NAME, self._library.read_bytes(), 0o755)
        (self.root / "hardware/calls").unlink(missing_ok=True)
        self._boot()
        for port in self.ports:
            port.install()

    def reboot(self) -> None:
        """Only what `restart.reboot` cures is cured. The ports stay as they are."""
        hidden = self.kernel_log.hidden
        with self.board.change() as state:
            restart.reboot(state)
        self._boot()
        if hidden:
            self.kernel_log.hide()

    def _boot(self) -> None:
        publish(self.root / "proc/sys/kernel/random/boot_id", f"{uuid4()}\n")
        self.kernel_log.boot()

    def set_model(self, model: str) -> None:
        """Idle GPUs of another model, with the same UUIDs and addresses, until the next `reset`."""
        self.model = MODELS[model]
        with self.board.change() as state:
            state.model_name = model
            state.gpus = [idle_gpu(self.name, self.model, slot) for slot in range(len(state.gpus))]

    def set_passthrough(self) -> None:
        with self.board.change() as state:
            state.passthrough = True

    def env(self) -> dict[str, str]:
        """What a process needs in its environment to be on this node."""
        return {
            "GPUCTL_SYSROOT": str(self.root),
            "LD_LIBRARY_PATH": str(self.root / "lib"),
            "PATH": f"{self.root / 'bin'}:/usr/local/bin:/usr/bin:/bin",
        }

    @property
    def boot_id(self) -> str:
        return (self.root / "proc/sys/kernel/random/boot_id").read_text().strip()

    def gpu(self, gpu: int) -> Gpu:
        """A copy of its state, to learn its `pci`, `uuid` and the rest."""
        return self.board.read().gpus[gpu]

    def device_file(self, gpu: Gpu) -> Path:
        return self.root / f"dev/nvidia{gpu.minor}"

    # Readings

    def set(self, gpu: int, **values: object) -> None:
        """Any fields of `state.Gpu`: `set(3, util_pct=97, remap_pending=True)`."""
        with self._change(gpu) as changed:
            _assign(changed, values)

    def set_nvlink(self, gpu: int, link: int, **values: object) -> None:
        """Any fields of `state.Link`."""
        with self._change(gpu) as changed:
            _assign(changed.links[link], values)

    def nvlink_traffic(self, gpu: int, tx_bytes_per_s: float, rx_bytes_per_s: float) -> None:
        with self._change(gpu) as changed:
            changed.nvlink_tx.run_at(tx_bytes_per_s)
            changed.nvlink_rx.run_at(rx_bytes_per_s)

    def set_mig(self, gpu: int, *profiles: str) -> list[int]:
        """Turns MIG on with these instances (`3g.40gb`, or `3g.40gb:4` for a place). Returns their ids."""
        with self._change(gpu) as changed:
            changed.mig_mode = changed.mig_mode_pending = True
            changed.instances = []
            return [add_instance(changed, self.model, profile).gi for profile in profiles]

    def set_instance(self, gpu: int, gi: int, **values: object) -> None:
        """Any fields of `state.Instance`."""
        with self._change(gpu) as changed:
            _assign({instance.gi: instance for instance in changed.instances}[gi], values)

    def add_process(
        self,
        gpu: int,
        pid: int,
        mem_used_bytes: int | None = 1 << 30,
        gi: int | None = None,
        ci: int = 0,
        kind: Literal["compute", "graphics", "mps"] = "compute",
    ) -> None:
        """It adds nothing to the GPU's memory. Alive or not, it is listed until `drop_dead_processes`."""
        with self._change(gpu) as changed:
            changed.processes.append(Process(pid, mem_used_bytes, gi, None if gi is None else ci, kind))

    def drop_dead_processes(self) -> None:
        """A lab node does this all the time. What loses its last process falls idle."""
        if not any(_is_dead(each.pid) for gpu in self.board.read().gpus for each in gpu.processes):
            return
        with self.board.change() as state:
            for gpu in state.gpus:
                for dead in [each for each in gpu.processes if _is_dead(each.pid)]:
                    gpu.processes.remove(dead)
                    used = {each.gi: each for each in gpu.instances}.get(dead.gi, gpu)
                    used.mem_used_bytes = max(0, used.mem_used_bytes - (dead.mem_used_bytes or 0))
                    if not any(each.gi == dead.gi for each in gpu.processes):
                        used.util_pct = 0

    def add_garbage_process(self, gpu: int) -> None:
        """What a binding reads when it and the driver disagree about the record's size."""
        self.add_process(gpu, 0, 0xFFFFFFFF00000000)

    def set_privileged(self, privileged: bool) -> None:
        """NVML treats every caller as root, or none, whoever runs the test."""
        with self.board.change() as state:
            state.privileged = privileged

    # Faults

    def fail(self, call: str = EVERY_CALL, error: str = "UNKNOWN", gpu: int | None = None) -> None:
        self._plant(Fault("error", call, gpu, _code(error)))

    def fail_field(self, gpu: int, field_id: int, error: str = "NOT_SUPPORTED") -> None:
        """One field of nvmlDeviceGetFieldValues fails, and its batch succeeds."""
        with self._change(gpu) as changed:
            changed.field_errors[field_id] = _code(error)

    def hang(self, call: str = EVERY_CALL, gpu: int | None = None) -> None:
        """The call blocks until `release`. Unlike a process stuck in the driver, its caller can be killed."""
        self._plant(Fault("hang", call, gpu))

    def delay(self, call: str, seconds: float, gpu: int | None = None) -> None:
        self._plant(Fault("delay", call, gpu, seconds))

    def release(self) -> None:
        """Ends every `fail`, `hang` and `delay`."""
        with self.board.change() as state:
            state.faults = []

    def remove_function(self, symbol: str) -> None:
        """pynvml raises FunctionNotFound for this exact symbol, as on a driver that is too old for it."""
        with self.board.change() as state:
            state.absent_calls.append(_known(symbol))

    def lose(self, gpu: int) -> None:
        """It keeps its index, and every call on it gives GPU_IS_LOST."""
        self.set(gpu, presence="lost")

    def vanish(self, gpu: int, from_bus: bool = False) -> None:
        """Lost to open sessions, and not listed by the next nvmlInit, so that later GPUs shift down."""
        self.set(gpu, presence="off_bus" if from_bus else "unlisted")

    def mismatch(self, library_version: str = "595.91.07") -> None:
        """The library was upgraded under the running module. Open sessions go on."""
        self.fail("nvmlInit", "LIB_RM_VERSION_MISMATCH")
        self.log(
            f"NVRM: API mismatch: the client has the version {library_version}, but\n"
            f"NVRM: this kernel module has the version {self._new.driver}.  Please\n"
            "NVRM: make sure that this kernel module and all NVIDIA driver\n"
            "NVRM: components have the same version."
        )

    def unload_driver(self) -> None:
        with self.board.change() as state:
            state.driver_loaded = False

    def remove_library(self) -> None:
        """An empty file stays, or the loader would go on to a real library if this machine has one."""
        publish(self.root / "lib" / NAME, b"")

    def log(self, text: str, age_s: float = 0) -> None:
        self.kernel_log.write(text, age_s=age_s)

    def ip_traffic(self, interface: str, received: int, sent: int, *, physical: bool = True) -> None:
        """Sets an interface's byte counts in /proc/net/dev."""
        if physical:
            (self.root / "sys/class/net" / interface / "device").mkdir(parents=True, exist_ok=True)
        table = self.root / "proc/net/dev"
        table.parent.mkdir(parents=True, exist_ok=True)
        lines = table.read_text().splitlines() if table.exists() else []
        lines = [line for line in lines if line.split()[0] != f"{interface}:"]
        lines.append(f"{interface:>6}: {received}{' 0' * 7} {sent}{' 0' * 7}")
        fresh = table.with_suffix(".new")
        fresh.write_text("\n".join(lines) + "\n")
        fresh.replace(table)

    def xid(
        self, gpu: int, code: int, detail: str | None = None, pid: int | None = None, age_s: float = 0
    ) -> None:
        """Only the kernel's lines: what NVML then says is for `lose` or `set`."""
        culprit = self.gpu(gpu)
        self.kernel_log.xid(culprit.pci, culprit.uuid, code, detail, pid, age_s)

    # What NVML's users do

    def holders(self, gpu: Gpu | None = None) -> list[int]:
        """The pids that have NVML open, or that GPU, among the processes that the caller may inspect."""
        device, pids = str(self.device_file(gpu) if gpu else self.root / "dev/nvidiactl"), []
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                for descriptor in os.listdir(f"/proc/{pid}/fd"):
                    with suppress(OSError):
                        if os.readlink(f"/proc/{pid}/fd/{descriptor}") == device:
                            pids.append(int(pid))
        return sorted(pids)

    def count_calls(self) -> None:
        """Starts counting, from zero. A call counts as it begins, so one that hangs is seen."""
        publish(self.root / "hardware/calls", "", 0o666)

    def calls(self, call: str = EVERY_CALL, gpu: int | None = None) -> int:
        _known(call)
        made = (line.partition(" ") for line in (self.root / "hardware/calls").read_text().splitlines())
        return sum(
            call in (EVERY_CALL, symbol, symbol.partition("_")[0]) and (gpu is None or slot == str(gpu))
            for symbol, _, slot in made
        )

    @contextmanager
    def _change(self, gpu: int) -> Iterator[Gpu]:
        with self.board.change() as state:
            yield state.gpus[gpu]

    def _plant(self, fault: Fault) -> None:
        _known(fault.call)
        with self.board.change() as state:
            state.faults.append(fault)


def _assign(target: object, values: dict[str, object]) -> None:
    for name, value in values.items():
        setattr(target, name, value)


def _is_dead(pid: int) -> bool:
    """Pid 0 is a garbage record's."""
    try:
        return pid != 0 and psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _code(error: str) -> int:
    return int(getattr(pynvml, f"NVML_ERROR_{error}"))


def _known(call: str) -> str:
    """A fault planted in a misspelt call would make a test that cannot fail."""
    if call != EVERY_CALL and call not in call_names():
        raise ValueError(f"the NVML stand-in has no call {call}")
    return call
