"""What the probe would say about a simulated machine."""

import math
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from gpuctl.demo.state.boards import GPUS_PER_NODE
from gpuctl.demo.state.interconnect import interconnect_of
from gpuctl.demo.state.machine import Machine
from gpuctl.demo.state.storage import storage_of
from gpuctl.demo.state.workloads import STAFF_ID, UIDS
from gpuctl.demo.state.world import World
from gpuctl.model.gpu import GpuState, Process
from gpuctl.model.readings import GPU, HOST, MIB, MIG, PORT, Array
from gpuctl.model.report import NvmlState

_SLOW_BEAT_S = 10
_NOT_UNDER_MIG = ("util_pct", "mem_util_pct", "nvlink_tx_bytes_per_s", "nvlink_rx_bytes_per_s", "tensor_pct")
_MIG_COLUMNS = [GPU.column[reading] for reading in _NOT_UNDER_MIG]
_IDENTITY = (
    "index", "uuid", "name", "minor", "serial", "module_id", "vbios", "architecture", "mem_total_bytes",
    "sm_clock_max_mhz", "temp_slowdown_c", "pcie_gen_max", "pcie_width_max",
)  # fmt: skip
_UNREAD = (*GPU.readings, "processes", "ecc", "remaps", "recovery_action", "nvlinks", "fabric", "mig")
_encode = msgspec.json.Encoder().encode


class Frames:
    """One probe's stream. It remembers what it has said, and so says only what is new."""

    def __init__(self, world: World, machine: Machine) -> None:
        self._world = world
        self._machine = machine
        self._revision: int | None = None
        self._said: dict[str, int] = {}
        self._logged: int | None = None
        self._slow_beat: float | None = None

    def beat(self) -> bytes:
        return self._changes() + self._storage() + _line(t="sample", v=self._sample())

    def _changes(self) -> bytes:
        machine = self._machine
        if self._revision == machine.revision:
            return b""
        self._revision = machine.revision
        nvml, gpus = NvmlState("ok"), [_as_seen(gpu) for gpu in machine.gpus]
        if stalls := [gpu.error or "" for gpu in gpus if gpu.status == "hung"]:
            nvml = NvmlState("hung", "; ".join(stalls))
        if pause := machine.sockets.get("pause"):
            nvml = NvmlState("paused", f"paused by {pause[0]}")
            gpus = [
                gpu if gpu.status == "lost" else GpuState(gpu.pci, "paused", nvml.detail, **_identity(gpu))
                for gpu in gpus
            ]
        frames = {
            "host": _line(t="host", host=machine.host),
            "gpus": _line(t="gpus", nvml=nvml, gpus=gpus),
            "ports": _line(t="ports", ports=machine.ports),
            "interconnect": _line(t="interconnect", interconnect=interconnect_of(machine)),
            "chassis": _line(t="chassis", chassis=machine.chassis),
            "processes": _line(t="processes", processes=_processes(machine)),
        }
        news = [line for kind, line in frames.items() if self._said.get(kind) != hash(line)]
        self._said = {kind: hash(line) for kind, line in frames.items()}
        if self._logged != len(machine.kernel_log):
            lines = [(self._world.now - at, message) for at, message in machine.kernel_log[self._logged :]]
            news.append(_line(t="kernel", source="kmsg", error=None, lines=lines, dropped=0))
            self._logged = len(machine.kernel_log)
        return b"".join(news)

    def _storage(self) -> bytes:
        """Each machine has its slow beat at another moment."""
        world, place = self._world, self._world.places[self._machine.name]
        was, self._slow_beat = self._slow_beat, (world.now + place) // _SLOW_BEAT_S
        if was == self._slow_beat:
            return b""
        inlet_c = world.sensors.read(world.now, place).host[place, HOST.column["inlet_temp_c"]]
        return _line(t="storage", storage=storage_of(self._machine, world.now, float(inlet_c)))

    def _sample(self) -> list[int | None]:
        machine, sensors = self._machine, self._world.sensors
        place = self._world.places[machine.name]
        readings = sensors.read(self._world.now, place)
        rows = slice(place * GPUS_PER_NODE, (place + 1) * GPUS_PER_NODE)
        host, gpus = readings.host[place] / HOST.steps, readings.gpu[rows] / GPU.steps
        instances = readings.mig[:0]
        if "pause" in machine.sockets:
            gpus[:] = host[HOST.column["gpu_age_s"]] = np.nan
        elif any(partitioned := [bool(gpu.mig_mode) for gpu in machine.gpus]):
            gpus[np.ix_(partitioned, _MIG_COLUMNS)] = np.nan
            instances = _instances(machine, readings.mig[sensors.first_device[place] :])
        parts = (
            host,
            gpus,
            instances / MIG.steps,
            readings.port[rows] / PORT.steps,
        )
        return [
            None if math.isnan(value) else round(value) for value in np.concatenate(parts, axis=None).tolist()
        ]


def _instances(machine: Machine, by_device: Array) -> Array:
    """One that the scheduler has yet to learn of has no readings."""
    known = {device.mig: by_device[place] for place, device in enumerate(machine.devices)}
    unknown = np.full(len(MIG), np.nan)
    return np.array([known.get(mig, unknown) for gpu in machine.gpus for mig in gpu.mig]).reshape(
        -1, len(MIG)
    )


def _line(**frame: Any) -> bytes:
    return _encode(frame) + b"\n"


def _identity(gpu: GpuState) -> dict[str, Any]:
    return {name: getattr(gpu, name) for name in _IDENTITY}


def _as_seen(gpu: GpuState) -> GpuState:
    if gpu.status == "lost":
        return GpuState(gpu.pci, "lost", "GPU is lost", gaps=dict.fromkeys(_UNREAD, "lost"), **_identity(gpu))
    if gpu.status == "hung":
        stall = f"nvmlDeviceGetMemoryInfo_v2 hangs on GPU {gpu.pci}"
        return GpuState(gpu.pci, "hung", stall, gaps=dict.fromkeys(_UNREAD, "hung"), **_identity(gpu))
    lacks = ["retired_pages"]
    lacks += (
        ["temp_slowdown_c"] if gpu.architecture == "hopper" else ["temp_margin_c", "fabric", "tensor_pct"]
    )
    if gpu.mig_mode:
        gpu = replace(gpu, remaps=None, nvlinks=())
        lacks += ["remaps", "nvlinks", *_NOT_UNDER_MIG]
    return replace(gpu, gaps=dict.fromkeys(lacks, "unsupported"))


def _processes(machine: Machine) -> list[Process]:
    processes = []
    for place, task in sorted(machine.tasks.items()):
        device = machine.devices[place]
        mem_bytes = int(task.load.memory * device.mem_bytes) // MIB * MIB
        processes.append(
            Process(
                task.pid,
                machine.gpus[device.gpu].pci,
                gi=device.mig.gi if device.mig else None,
                ci=device.mig.ci if device.mig else None,
                mem_used_bytes=None if machine.is_lost(place) or "pause" in machine.sockets else mem_bytes,
                user=task.user,
                uid=UIDS.get(task.user, STAFF_ID),
                privileged=False,
                command=task.command,
                start_ticks=machine.start_ticks(task),
                job=str(task.job),
                step="0",
                rank=task.rank,
                world_size=task.world_size,
                launcher=None if task.rank is None else "torchrun",
                cpu_wait_pct=0,
            )
        )
    return processes
