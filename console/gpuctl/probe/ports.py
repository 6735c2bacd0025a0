"""The node's network ports: RDMA ones first, and then plain Ethernet."""

import re
import time
from typing import TYPE_CHECKING

from gpuctl.probe.files import names_in, rooted
from gpuctl.probe.interconnect.congestion import CongestionWatch
from gpuctl.probe.interconnect.ethernet import EthernetPort, plain_interfaces
from gpuctl.probe.interconnect.port import Port
from gpuctl.probe.interconnect.rdma import RdmaPort
from gpuctl.probe.lifetime import Errand
from gpuctl.probe.pace import Pace

if TYPE_CHECKING:
    from gpuctl.probe.interconnect.port import PortReading as PortReading

SILENT_CARD_S = 5.0
_PLAIN = 0  # In place of a port number, which start at 1.


class Ports:
    """Each read is a command to the card's firmware, which can hang, so they are done on an errand."""

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._ports: "dict[tuple[str, int], Port]" = {}
        self._surveyed_at = float("-inf")
        self._latest: "tuple[float, list[PortReading]]" = (0.0, [])
        self._errand = Errand(self._read_all)
        self._congestion = CongestionWatch(pace)

    def read(self, patience: float) -> "list[PortReading]":
        began = time.monotonic()
        self._errand.run(patience)
        at, readings = self._latest
        if time.monotonic() - at < self._pace.beat + SILENT_CARD_S:
            return self._congestion.added_to(readings, max(0.0, began + patience - time.monotonic()))
        return [({**state, "state": "unknown", "phys_state": None}, {}) for state, _ in readings]

    def _read_all(self) -> None:
        thorough = self._pace.due(time.monotonic() - self._surveyed_at, self._pace.slow)
        if thorough:
            self._surveyed_at = time.monotonic()
            self._discover()
        readings = [port.read(thorough) for port in self._ports.values()]
        self._latest = (time.monotonic(), readings)

    def _discover(self) -> None:
        root = rooted("/sys/class/infiniband")
        keys = {
            (device, int(number))
            for device in names_in(root)
            for number in names_in(f"{root}/{device}/ports")
            if number.isdecimal() and int(number)
        }
        keys.update((name, _PLAIN) for name in plain_interfaces())
        keys.update(key for key, port in self._ports.items() if _keeps_its_row(port))
        self._ports = {key: self._ports.get(key) or _port(*key) for key in sorted(keys, key=_order)}


def _keeps_its_row(port: Port) -> bool:
    """When it vanishes. Virtual functions come and go, and interfaces are renamed or moved into pods."""
    return port.state.get("rdma", True) and not port.state.get("virtual")


def _port(name: str, number: int) -> Port:
    return EthernetPort(name) if number == _PLAIN else RdmaPort(name, number)


def _order(key: "tuple[str, int]") -> "tuple[bool, str, int]":
    return key[1] == _PLAIN, re.sub(r"\d+", lambda run: run.group().zfill(8), key[0]), key[1]
