"""What does not change while NVML is open."""

from typing import TYPE_CHECKING

import pynvml

from gpuctl.probe.nvml.device import Device, memory

if TYPE_CHECKING:
    from gpuctl.probe.wire import GpuState

_ARCHITECTURES = {
    2: "kepler", 3: "maxwell", 4: "pascal", 5: "volta", 6: "turing", 7: "ampere", 8: "ada", 9: "hopper",
    10: "blackwell", 13: "rubin",
}  # fmt: skip
_ABSOLUTE_TEMPERATURES = range(50, 200)


def identity(device: Device) -> "GpuState":
    get = device.get
    architecture = _ARCHITECTURES.get(get("architecture", pynvml.nvmlDeviceGetArchitecture))
    if architecture is None:
        device.gaps.setdefault("architecture", "unsupported")
    return {
        "index": get("index", pynvml.nvmlDeviceGetIndex),
        "uuid": get("uuid", pynvml.nvmlDeviceGetUUID),
        "name": get("name", pynvml.nvmlDeviceGetName),
        "minor": get("minor", pynvml.nvmlDeviceGetMinorNumber),
        "serial": get("serial", pynvml.nvmlDeviceGetSerial),
        "module_id": get("module_id", pynvml.nvmlDeviceGetModuleId),
        "vbios": get("vbios", pynvml.nvmlDeviceGetVbiosVersion),
        "architecture": architecture,
        "mem_total_bytes": getattr(memory(device, "mem_total_bytes"), "total", None),
        "sm_clock_max_mhz": get("sm_clock_max_mhz", pynvml.nvmlDeviceGetMaxClockInfo, pynvml.NVML_CLOCK_SM),
        "temp_slowdown_c": _slowdown_temperature(device),
        "pcie_gen_max": get("pcie_gen_max", pynvml.nvmlDeviceGetMaxPcieLinkGeneration),
        "pcie_width_max": get("pcie_width_max", pynvml.nvmlDeviceGetMaxPcieLinkWidth),
        "gaps": device.gaps,
    }


def _slowdown_temperature(device: Device) -> "int | None":
    """From Ada on the limits are margins, such as -2, and a margin must not pass for a temperature."""
    limit: "int | None" = device.get(
        "temp_slowdown_c",
        pynvml.nvmlDeviceGetTemperatureThreshold,
        pynvml.NVML_TEMPERATURE_THRESHOLD_SLOWDOWN,
    )
    if limit in _ABSOLUTE_TEMPERATURES:
        return limit
    device.gaps.setdefault("temp_slowdown_c", "unsupported")
    return None
