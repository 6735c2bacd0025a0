"""Physical disks, from /sys/block. Reading a temperature is a command to the drive."""

import glob
import os
import re
import time
from typing import TYPE_CHECKING

from gpuctl.probe.files import names_in, read_text, rooted, whole_number
from gpuctl.probe.rates import Meter
from gpuctl.probe.room.figures import read_celsius, read_number, rough_rate

if TYPE_CHECKING:
    from gpuctl.probe.room.wire import Disk

MAX_DISKS = 64
SECTOR_BYTES = 512  # Whatever the drive's own.
_SECTORS_READ, _SECTORS_WRITTEN, _BUSY_MS = 2, 6, 9

_NOT_A_DISK = re.compile(r"nvme\d+c\d+n\d+|sr\d+|fd\d+")  # One path to a namespace, or removable media.
# NVMe from Linux 5.10, NVMe before it, a multipath NVMe subsystem, and SATA with drivetemp.
_SENSORS = ("hwmon[0-9]*", "device/hwmon/hwmon*", "nvme*/hwmon[0-9]*", "hwmon/hwmon*")


class Disks:
    def __init__(self) -> None:
        self._meters: "dict[str, dict[int, Meter]]" = {}

    def read(self) -> "list[Disk]":
        root = rooted("/sys/block")
        names = [
            name
            for name in names_in(root)
            if os.path.exists(f"{root}/{name}/device") and not _NOT_A_DISK.fullmatch(name)
        ][:MAX_DISKS]
        fields = (_SECTORS_READ, _SECTORS_WRITTEN, _BUSY_MS)
        self._meters = {name: self._meters.get(name) or {at: Meter() for at in fields} for name in names}
        disks = (self._disk(f"{root}/{name}", name) for name in names)
        # The empty drives of a BMC's virtual media have no size; nor has a disk that the driver gave up.
        return [disk for disk in disks if disk["size_bytes"] or disk["name"].startswith("nvme")]

    def _disk(self, folder: str, name: str) -> "Disk":
        counts, now = read_text(f"{folder}/stat").split(), time.monotonic()
        read, written, busy_ms = (
            meter.rate(whole_number(counts[at]) if at < len(counts) else None, now)
            for at, meter in self._meters[name].items()
        )
        device = glob.escape(f"{folder}/device")
        sensor = next((path for place in _SENSORS for path in glob.glob(f"{device}/{place}")), None)
        states = [read_text(path) for place in ("", "nvme*/") for path in glob.glob(f"{device}/{place}state")]
        return {
            "name": name,
            "model": read_text(f"{folder}/device/model") or None,
            "state": "live" if "live" in states else next(filter(None, states), None),
            "size_bytes": (read_number(f"{folder}/size") or 0) * SECTOR_BYTES,
            "read_bytes_per_s": rough_rate(read and read * SECTOR_BYTES),
            "write_bytes_per_s": rough_rate(written and written * SECTOR_BYTES),
            "busy_pct": None if busy_ms is None else min(100, round(busy_ms / 10)),
            "temp_c": read_celsius(f"{sensor}/temp1_input") if sensor else None,
            "temp_limit_c": (read_celsius(f"{sensor}/temp1_max") or None) if sensor else None,
        }
