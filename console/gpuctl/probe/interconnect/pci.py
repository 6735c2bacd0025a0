"""The GPUs, NICs and NVSwitches on the PCI bus, and the PCIe switches above them."""

import os
import re
import struct
from typing import TYPE_CHECKING

from gpuctl.probe.files import link_name, names_in, read_bytes, read_text, rooted, whole_number

if TYPE_CHECKING:
    from gpuctl.probe.interconnect.wire import PciDevice

ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")

_NVIDIA = "0x10de"
_GENERATIONS = {"2.5": 1, "5": 2, "8": 3, "16": 4, "32": 5, "64": 6}
_SPEED = re.compile(r"(2\.5|\d+)(?:\.0)? GT/s")
_AER_TOTAL = re.compile(r"^TOTAL_ERR_\w+ (\d{1,18})$", re.MULTILINE)
_EXTENDED_CAPABILITIES = 0x100
_ACS = 0x000D
_ACS_REDIRECTS = 0x4 | 0x8  # Of requests, and of completions.


class Slot:
    """One device. What cannot change while it is on the bus is read once."""

    def __init__(self, folder: str, kind: str) -> None:
        self._folder = folder
        parts = folder.split("/")
        # A root port comes first, and then each switch's upstream and downstream port.
        bridges = [at for at in range(len(parts) - 1) if ADDRESS.fullmatch(parts[at])]
        self.switches = ["/".join(parts[: at + 1]) for at in bridges[1::2]]
        self._downstream = ["/".join(parts[: at + 1]) for at in bridges[2::2]]
        self._ends = [folder, os.path.dirname(folder)] if bridges else [folder]
        gens = [_generation(f"{end}/max_link_speed") for end in self._ends]
        widths = [_width(f"{end}/max_link_width") for end in self._ends]
        roots = [part[3:] for part in parts if re.fullmatch(r"pci[0-9a-f]+:[0-9a-f]{2}", part)]
        domain = read_text(f"{folder}/iommu_group/type")
        self.driver = link_name(f"{folder}/driver")
        self._fixed: "PciDevice" = {
            "pci": parts[-1],
            "kind": kind,
            "numa": whole_number(read_text(f"{folder}/numa_node")),
            "root": roots[0] if roots else None,
            "switches": [os.path.basename(switch) for switch in self.switches],
            "gen_max": min(filter(None, gens)) if all(gens) else None,
            "width_max": min(filter(None, widths)) if all(widths) else None,
            "translated": domain.startswith("DMA") if domain else None,
        }

    def read(self, redirects: "dict[str, bool | None]") -> "PciDevice":
        """`redirects` remembers the switch ports that this round has already read."""
        for port in self._downstream:
            if port not in redirects:
                redirects[port] = _redirects(port)
        acs = [redirects[port] for port in self._downstream]
        device: "PciDevice" = {**self._fixed, "errors": self._errors()}
        device["acs"] = True if any(acs) else None if None in acs else False
        if device["kind"] != "gpu":
            device["gen"] = _generation(f"{self._folder}/current_link_speed")
            device["width"] = _width(f"{self._folder}/current_link_width")
        return device

    def _errors(self) -> "dict[str, int] | None":
        errors: "dict[str, int]" = {}
        for end in self._ends:
            for name in ("correctable", "nonfatal", "fatal"):
                total = _AER_TOTAL.search(read_text(f"{end}/aer_dev_{name}"))
                if total:
                    errors[name] = errors.get(name, 0) + int(total.group(1))
        return errors or None


class Bus:
    def __init__(self) -> None:
        self._listed: "list[str]" = []
        self._slots: "list[Slot]" = []

    @property
    def gvnics(self) -> int:
        return sum(slot.driver == "gve" for slot in self._slots)

    def read(self) -> "list[PciDevice]":
        root = rooted("/sys/bus/pci/devices")
        listed = names_in(root)
        if listed != self._listed:
            kinds = ((os.path.realpath(f"{root}/{name}"), _kind(f"{root}/{name}")) for name in listed)
            slots = [Slot(folder, kind) for folder, kind in kinds if kind]
            switches = sorted({switch for slot in slots for switch in slot.switches})
            self._listed, self._slots = listed, slots + [Slot(switch, "switch") for switch in switches]
        redirects: "dict[str, bool | None]" = {}
        return [slot.read(redirects) for slot in self._slots]


def _kind(folder: str) -> "str | None":
    code = read_text(f"{folder}/class")
    if os.path.lexists(f"{folder}/physfn"):
        return None
    if code.startswith(("0x02", "0x0c06")):
        return "nic"
    if code.startswith(("0x03", "0x0680")) and read_text(f"{folder}/vendor") == _NVIDIA:
        return "gpu" if code.startswith("0x03") else "nvswitch"
    return None


def _generation(file: str) -> "int | None":
    speed = _SPEED.match(read_text(file))
    return _GENERATIONS.get(speed.group(1)) if speed else None


def _width(file: str) -> "int | None":
    """A link that is down reads 0, and a device that has gone reads all ones."""
    lanes = whole_number(read_text(file))
    return lanes if lanes and lanes <= 32 else None


def _redirects(port: str) -> "bool | None":
    """The kernel gives anyone but root only the first 64 bytes of a device's configuration."""
    try:
        space = read_bytes(f"{port}/config", 4096)
    except OSError:
        return None
    if len(space) <= _EXTENDED_CAPABILITIES:
        return None
    at, seen = _EXTENDED_CAPABILITIES, set()
    while _EXTENDED_CAPABILITIES <= at <= len(space) - 8 and at not in seen:
        seen.add(at)
        header, _, control = struct.unpack_from("<IHH", space, at)
        if header & 0xFFFF == _ACS:
            return bool(control & _ACS_REDIRECTS)
        at = header >> 20 & ~3
    return False
