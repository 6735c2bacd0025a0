"""What is read on every beat: the fast readings, and the processes."""

from typing import TYPE_CHECKING

import pynvml

from gpuctl.probe.nvml.device import Device, memory, watts

if TYPE_CHECKING:
    from gpuctl.probe.wire import Process

MAX_CLIENTS = 128  # On one GPU or MIG instance. MPS admits 60.

_PID_MAX = 1 << 22
_PROCESS_LISTS = (
    (pynvml.nvmlDeviceGetComputeRunningProcesses_v3, pynvml.nvmlDeviceGetComputeRunningProcesses_v2),
    (pynvml.nvmlDeviceGetGraphicsRunningProcesses_v3, pynvml.nvmlDeviceGetGraphicsRunningProcesses_v2),
    (pynvml.nvmlDeviceGetMPSComputeRunningProcesses_v3, pynvml.nvmlDeviceGetMPSComputeRunningProcesses_v2),
)


def readings(device: Device) -> "dict[str, float | None]":
    get = device.get
    utilisation = get("util_pct", pynvml.nvmlDeviceGetUtilizationRates)
    if utilisation is None:
        device.gaps["mem_util_pct"] = device.gaps["util_pct"]
    return {
        "util_pct": getattr(utilisation, "gpu", None),
        "mem_util_pct": getattr(utilisation, "memory", None),
        "mem_used_bytes": getattr(memory(device, "mem_used_bytes"), "used", None),
        "temp_c": get("temp_c", pynvml.nvmlDeviceGetTemperature, pynvml.NVML_TEMPERATURE_GPU),
        "mem_temp_c": _memory_temperature(device),
        "temp_margin_c": get("temp_margin_c", pynvml.nvmlDeviceGetMarginTemperature),
        "power_w": watts(get("power_w", pynvml.nvmlDeviceGetPowerUsage)),
        "sm_clock_mhz": get("sm_clock_mhz", pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_SM),
        "mem_clock_mhz": get("mem_clock_mhz", pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_MEM),
        "clock_reasons": device.first(
            "clock_reasons",
            (pynvml.nvmlDeviceGetCurrentClocksEventReasons,),
            (pynvml.nvmlDeviceGetCurrentClocksThrottleReasons,),
        ),
        "pcie_gen": get("pcie_gen", pynvml.nvmlDeviceGetCurrPcieLinkGeneration),
        "pcie_width": get("pcie_width", pynvml.nvmlDeviceGetCurrPcieLinkWidth),
    }


def _memory_temperature(device: Device) -> "float | None":
    """A board without the sensor may answer 0."""
    (degrees,) = device.fields("mem_temp_c", [pynvml.NVML_FI_DEV_MEMORY_TEMP])
    if not degrees:
        device.gaps.setdefault("mem_temp_c", "unsupported")
    return degrees or None


def clients(device: Device, mem_total: "int | None") -> "list[Process]":
    """A driver and a binding that disagree on the record give impossible entries, which are left out."""
    found: "dict[int, Process]" = {}
    for kind, (newer, older) in enumerate(_PROCESS_LISTS):
        asked = Device(device.handle, device.trace)
        entries = asked.first("processes", (newer,), (older,))
        if entries is None and (kind == 0 or asked.gaps["processes"] == "error"):
            device.gaps.update(asked.gaps)
        for entry in entries or ():
            possible = 0 < entry.pid <= _PID_MAX and (entry.usedGpuMemory or 0) <= (mem_total or 1 << 50)
            if not possible or len(found) == MAX_CLIENTS:
                device.gaps["processes"] = "error"
            elif entry.pid not in found:
                found[entry.pid] = {"pid": entry.pid, "mem_used_bytes": entry.usedGpuMemory}
    return [found[pid] for pid in sorted(found)]
