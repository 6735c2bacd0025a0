"""RDMA ports, from /sys/class/infiniband."""

import os
import re
import time
from typing import TYPE_CHECKING

from gpuctl.probe.files import link_name, names_in, read_bytes, read_text, rooted, whole_number
from gpuctl.probe.lifetime import Errand
from gpuctl.probe.pace import Pace
from gpuctl.probe.rates import Meter

if TYPE_CHECKING:
    from gpuctl.probe.wire import PortState

    PortReading = tuple[PortState, dict[str, float | None]]

ERROR_COUNTERS = {
    "counters": (
        "link_downed", "link_error_recovery", "symbol_error", "local_link_integrity_errors",
        "excessive_buffer_overrun_errors", "port_rcv_errors", "port_rcv_remote_physical_errors",
        "port_rcv_switch_relay_errors", "port_rcv_constraint_errors", "port_xmit_constraint_errors",
        "port_xmit_discards", "VL15_dropped",
    ),
    "hw_counters": (
        "rnr_nak_retry_err", "local_ack_timeout_err", "roce_slow_restart", "out_of_buffer", "out_of_sequence",
        "packet_seq_err", "rx_drops", "retrans_timeout_events", "unresponsive_remote_events",
    ),
}  # fmt: skip
# For each direction, the files that may count its traffic, best first, with the bytes in one count.
TRAFFIC_COUNTERS = {
    "tx_bytes_per_s": (
        ("counters_ext/port_xmit_data_64", 4), ("counters/port_xmit_data", 4), ("hw_counters/tx_bytes", 1),
    ),
    "rx_bytes_per_s": (
        ("counters_ext/port_rcv_data_64", 4), ("counters/port_rcv_data", 4), ("hw_counters/rx_bytes", 1),
    ),
}  # fmt: skip
REFUSAL_REST_S = 600.0  # Some cards log a kernel error at every read that they refuse.
SILENT_CARD_S = 5.0

_STATES = {"ACTIVE": "active", "ACTIVE_DEFER": "active", "INIT": "init", "ARMED": "init", "DOWN": "down"}
_SATURATED_32_BITS = 0xFFFFFFFF
_RATE = re.compile(r"(\d+(?:\.\d+)?) Gb/sec(?: \((\d+)X)?")
_PCI_ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")


class Port:
    def __init__(self, device: str, number: int) -> None:
        self._device = rooted(f"/sys/class/infiniband/{device}/device")
        self._folder = rooted(f"/sys/class/infiniband/{device}/ports/{number}")
        self._status: "tuple[str, str] | None" = None
        self._refused_at: "dict[str, float]" = {}
        self._meters = {name: Meter() for name in TRAFFIC_COUNTERS}
        self._traffic: "dict[str, tuple[str, int]]" = {}
        self.state: "PortState" = {"device": device, "port": number}

    def read(self, thorough: bool) -> "PortReading":
        status = (self._word("state"), self._word("phys_state"))
        if thorough or status != self._status:
            self._status = status
            self._survey(*status)
        return self.state, {name: self._rate(name) for name in self._traffic}

    def _survey(self, state: str, phys_state: str) -> None:
        if not os.path.isdir(self._folder):  # The device has left the bus, or its driver was unloaded.
            self.state = {**self.state, "state": "down", "phys_state": None, "counters": {}}
            self.state.update({"rate_gbps": None, "width": None})
            return
        rate = None if state == "DOWN" else _RATE.match(read_text(f"{self._folder}/rate"))
        address = _PCI_ADDRESS.fullmatch(os.path.basename(os.path.realpath(self._device)))
        counts = (
            (name, self._count(f"{folder}/{name}"))
            for folder, names in ERROR_COUNTERS.items()
            for name in names
        )
        self.state = {
            **self.state,
            "link_layer": self._link_layer(),
            "state": _STATES.get(state, "unknown"),
            "phys_state": phys_state or None,
            "rate_gbps": (float(rate.group(1)) or None) if rate else None,
            "width": int(rate.group(2)) if rate and rate.group(2) else None,
            "pci": address.group() if address else None,
            "netdev": self._netdev(),
            "virtual": os.path.lexists(f"{self._device}/physfn"),
            "counters": {name: count for name, count in counts if count is not None},
        }
        for name in TRAFFIC_COUNTERS.keys() - self._traffic.keys():
            readable = [choice for choice in TRAFFIC_COUNTERS[name] if self._count(choice[0]) is not None]
            if readable:
                self._traffic[name] = readable[0]

    def _link_layer(self) -> "str | None":
        if link_name(f"{self._device}/driver") == "efa" or self.state["device"].startswith("efa"):
            return "efa"
        layer = self._word("link_layer").lower()
        return layer if layer in ("infiniband", "ethernet") else None

    def _netdev(self) -> "str | None":
        for name in names_in(f"{self._device}/net"):
            if (whole_number(read_text(f"{self._device}/net/{name}/dev_port")) or 0) + 1 == self.state[
                "port"
            ]:
                return name
        return None

    def _rate(self, name: str) -> "float | None":
        file, unit = self._traffic[name]
        count = self._count(file)
        rate = self._meters[name].rate(None if count == _SATURATED_32_BITS else count, time.monotonic())
        if rate is None:
            return None
        # Far more than the link carries is a counter that jumped. EFA may understate its link's rate.
        gbps = None if self.state.get("link_layer") == "efa" else self.state.get("rate_gbps")
        return None if gbps and rate * unit * 8 > 2 * gbps * 1e9 else rate * unit

    def _count(self, file: str) -> "int | None":
        if time.monotonic() - self._refused_at.get(file, -REFUSAL_REST_S) < REFUSAL_REST_S:
            return None
        try:
            return whole_number(read_bytes(f"{self._folder}/{file}").decode("ascii", "replace"))
        except FileNotFoundError:
            return None
        except OSError:
            self._refused_at[file] = time.monotonic()
            return None

    def _word(self, file: str) -> str:
        """`ACTIVE` from `4: ACTIVE`."""
        return read_text(f"{self._folder}/{file}").rpartition(": ")[2]


class Ports:
    """Each read is a command to the card's firmware, which can hang, so they are done on an errand."""

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._ports: "dict[tuple[str, int], Port]" = {}
        self._surveyed_at = float("-inf")
        self._latest: "tuple[float, list[PortReading]]" = (0.0, [])
        self._errand = Errand(self._read_all)

    def read(self, patience: float) -> "list[PortReading]":
        self._errand.run(patience)
        at, readings = self._latest
        if time.monotonic() - at < self._pace.beat + SILENT_CARD_S:
            return readings
        return [({**state, "state": "unknown", "phys_state": None}, {}) for state, _ in readings]

    def _read_all(self) -> None:
        thorough = self._pace.due(time.monotonic() - self._surveyed_at, self._pace.slow)
        if thorough:
            self._surveyed_at = time.monotonic()
            self._discover()
        readings = [port.read(thorough) for port in self._ports.values()]
        self._latest = (time.monotonic(), readings)

    def _discover(self) -> None:
        """A port that vanishes keeps its row, unless it was a virtual function: those come and go."""
        root = rooted("/sys/class/infiniband")
        keys = {
            (device, int(number))
            for device in names_in(root)
            for number in names_in(f"{root}/{device}/ports")
            if number.isdecimal()
        }
        keys.update(key for key, port in self._ports.items() if not port.state.get("virtual"))
        ordered = sorted(
            keys, key=lambda key: (re.sub(r"\d+", lambda run: run.group().zfill(8), key[0]), key)
        )
        self._ports = {key: self._ports.get(key) or Port(*key) for key in ordered}
