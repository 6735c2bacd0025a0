"""Inlet temperature, fans and the power meter, where hwmon has them. Most servers keep them in the BMC."""

import re
from typing import TYPE_CHECKING, NamedTuple

from gpuctl.probe.files import names_in, read_text, rooted
from gpuctl.probe.room.figures import read_celsius, read_number

if TYPE_CHECKING:
    from gpuctl.probe.room.wire import Fan

MAX_FANS = 64
MAX_WATTS = 100000  # A meter that does not know reads all ones.

_INLET = re.compile(r"inlet|intake|ambient", re.IGNORECASE)
_OF_A_PART = re.compile(r"psu|ps\d|cpu|gpu|dimm|nic|water|liquid|coolant", re.IGNORECASE)
_NOT_THE_CHASSIS = ("nvme", "drivetemp", "coretemp", "k10temp", "mlx5", "dell_smm")
_CHANNEL = re.compile(r"((temp|fan)\d+)_input")


class Sensors(NamedTuple):
    inlet_temp_c: "int | None"
    node_power_w: "float | None"
    fans: "list[Fan]"


def read_sensors() -> Sensors:
    root = rooted("/sys/class/hwmon")
    inlets, powers, fans = [], [], []
    for chip in names_in(root):
        # Older drivers keep their files with the device.
        folder = f"{root}/{chip}" if read_text(f"{root}/{chip}/name") else f"{root}/{chip}/device"
        driver = read_text(f"{folder}/name")
        if driver == "power_meter":
            powers.append((read_number(f"{folder}/power1_average") or 0) / 1e6)
        for found in (
            () if driver in _NOT_THE_CHASSIS else filter(None, map(_CHANNEL.fullmatch, names_in(folder)))
        ):
            channel, kind = found.groups()
            label = read_text(f"{folder}/{channel}_label")
            if kind == "fan":
                fans.append(_fan(f"{folder}/{channel}", label or f"{driver} {channel}"))
            elif _INLET.search(label) and not _OF_A_PART.search(label):
                inlets.append(read_celsius(f"{folder}/{channel}_input"))
    return Sensors(
        max((inlet for inlet in inlets if inlet is not None), default=None),
        max((watts for watts in powers if 0 < watts < MAX_WATTS), default=None),
        [fan for fan in fans if fan["rpm"] or fan["failed"]][:MAX_FANS],  # An empty header reads 0.
    )


def _fan(stem: str, name: str) -> "Fan":
    rpm, least = read_number(f"{stem}_input"), read_number(f"{stem}_min")
    slow = rpm is not None and least is not None and rpm < least
    return {"name": name, "rpm": rpm and round(rpm, -2), "failed": slow or read_number(f"{stem}_fault") == 1}
