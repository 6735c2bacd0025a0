"""The machine around the GPUs: its make, its memory's health, its sensors and its open sockets."""

import glob
import os
import re
import stat
from typing import TYPE_CHECKING

from gpuctl.probe.files import read_text, rooted
from gpuctl.probe.room.figures import read_number, read_whole
from gpuctl.probe.room.sensors import read_sensors

if TYPE_CHECKING:
    from gpuctl.probe.room.wire import Chassis, MemoryErrors

RUNTIME_SOCKETS = ("/run/docker.sock", "/run/containerd/containerd.sock")

_WHY_MISSING = {
    "inlet_temp_c": "hwmon has no inlet sensor",
    "node_power_w": "hwmon has no ACPI power meter",
    "fans": "hwmon has no fan",
    "memory_errors": "no EDAC driver is loaded",
    "mem_pressure_pct": "the kernel has no PSI, or was started without psi=1",
}


def dmi(name: str) -> "str | None":
    return read_text(rooted(f"/sys/class/dmi/id/{name}")) or None


def read_chassis() -> "tuple[Chassis, dict[str, float | None]]":
    """Its facts, and its part of the host's readings."""
    sensors, errors = read_sensors(), _memory_errors()
    pressure = _find(r"^full avg10=\S+ avg60=(\d+\.\d+)", "/proc/pressure/memory")
    kills = _find(r"^oom_kill (\d+)", "/proc/vmstat")
    readings = {
        "inlet_temp_c": sensors.inlet_temp_c,
        "node_power_w": sensors.node_power_w,
        "mem_pressure_pct": float(pressure) if pressure else None,
    }
    found = {**readings, "fans": sensors.fans or None, "memory_errors": errors}
    chassis: "Chassis" = {
        "vendor": dmi("sys_vendor"),
        "product": dmi("product_name"),
        "memory_errors": errors,
        "oom_kills": int(kills) if kills else None,
        "fans": sensors.fans,
        "open_sockets": [path for path in RUNTIME_SOCKETS if _open_to_all(rooted(path))],
        "gaps": {name: why for name, why in _WHY_MISSING.items() if found[name] is None},
    }
    return chassis, readings


def _find(pattern: str, path: str) -> "str | None":
    try:
        found = re.search(pattern, read_whole(rooted(path)), re.MULTILINE)
    except OSError:
        return None
    return found.group(1) if found else None


def _memory_errors() -> "MemoryErrors | None":
    controllers = glob.glob(glob.escape(rooted("/sys/devices/system/edac/mc")) + "/mc[0-9]*")
    if not controllers:
        return None
    corrected, uncorrected = (
        sum(read_number(f"{folder}/{kind}_count") or 0 for folder in controllers) for kind in ("ce", "ue")
    )
    modules = [
        (read_number(f"{module}/dimm_ue_count") or 0, read_number(f"{module}/dimm_ce_count") or 0, module)
        for folder in (controllers if corrected or uncorrected else ())
        for module in map(os.path.dirname, glob.glob(glob.escape(folder) + "/*/dimm_label"))
    ]
    worst = max(modules, default=(0, 0, ""))
    label = read_text(f"{worst[2]}/dimm_label") if any(worst[:2]) else None
    return {"corrected": corrected, "uncorrected": uncorrected, "worst_module": label or None}


def _open_to_all(path: str) -> bool:
    """By its mode alone: the socket is never connected to."""
    try:
        mode, folder = os.stat(path).st_mode, os.stat(os.path.dirname(path)).st_mode
    except OSError:
        return False
    return stat.S_ISSOCK(mode) and bool(mode & stat.S_IWOTH and folder & stat.S_IXOTH)
