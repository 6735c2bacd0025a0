"""How congested each RoCE port is: PFC pauses, congestion notices and ECN marks."""

import re
import time
from collections import defaultdict
from typing import TYPE_CHECKING

from gpuctl.probe.files import rooted
from gpuctl.probe.interconnect.counters import Counters
from gpuctl.probe.interconnect.programs import answer, installed
from gpuctl.probe.lifetime import Errand
from gpuctl.probe.pace import Pace
from gpuctl.probe.rates import Meter

if TYPE_CHECKING:
    from gpuctl.probe.interconnect.port import PortReading
    from gpuctl.probe.interconnect.wire import PortState

    Congestion = tuple[dict[str, float | None], str | None]

FIRST_RATE_S = 1.5  # A command that runs once gets a rate, and a burst is still too short to fill it.
STUCK_S = 10.0
NOTICES = {"cnp_per_s": "hw_counters/rp_cnp_handled", "ecn_per_s": "hw_counters/np_ecn_marked_roce_packets"}

# In microseconds, as ConnectX cards name them. No file of sysfs has them.
_PAUSE = re.compile(r"^\s*((rx|tx)_(?:prio\d|global)_pause_duration): (\d{1,19})\s*$", re.MULTILINE)
_DIRECTIONS = {"rx": "paused_pct", "tx": "pausing_pct"}


class CongestionWatch:
    """It has an errand of its own, so that a stuck `ethtool` does not hide the ports."""

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._ports: "list[PortState]" = []
        self._counters: "dict[str, Counters]" = {}
        self._meters: "dict[tuple[str, str], Meter]" = defaultdict(Meter)
        self._rounds = 0
        self._latest: "tuple[float, dict[str, Congestion]]" = (float("-inf"), {})
        self._errand: "Errand | None" = None

    def added_to(self, readings: "list[PortReading]", patience: float) -> "list[PortReading]":
        self._ports = [state for state, _ in readings if _is_live_roce(state)]
        if not self._ports:
            return readings
        period = self._pace.slow if self._rounds > 1 else min(FIRST_RATE_S, self._pace.slow)
        elapsed = time.monotonic() - self._latest[0]
        if self._pace.due(elapsed, period) if self._rounds > 1 else elapsed >= period:
            self._errand = self._errand or Errand(self._read_all)
            self._errand.run(patience)
        at, found = self._latest
        if self._rounds and time.monotonic() - at > self._pace.slow + self._pace.beat + STUCK_S:
            found = {_folder(port): ({}, "ethtool hangs") for port in self._ports}
        return [_with(reading, found.get(_folder(reading[0]))) for reading in readings]

    def _read_all(self) -> None:
        began, ethtool = time.monotonic(), installed("ethtool")
        self._latest = (began, {_folder(port): self._read(port, ethtool) for port in self._ports})
        self._rounds += 1

    def _read(self, port: "PortState", ethtool: "str | None") -> "Congestion":
        folder, netdev = _folder(port), port.get("netdev")
        counters = self._counters.setdefault(folder, Counters(folder))
        values = {name: self._rate(folder, name, counters.count(file)) for name, file in NOTICES.items()}
        if not ethtool or not netdev or netdev.startswith("-"):
            return values, "it has no interface" if ethtool else "ethtool is not installed"
        statistics = answer(ethtool, "-S", netdev)
        pauses = _PAUSE.findall(statistics or "")
        if not pauses:
            return values, "ethtool -S fails" if statistics is None else "its driver does not time them"
        for name, direction, count in pauses:
            rate, reading = self._rate(folder, name, int(count)), _DIRECTIONS[direction]
            if rate is not None and rate < 2e6:  # Twice the time that passed is a counter that jumped.
                values[reading] = max(values.get(reading) or 0, min(100.0, rate / 1e4))
        return values, None

    def _rate(self, folder: str, name: str, count: "int | None") -> "float | None":
        return self._meters[folder, name].rate(count, time.monotonic())


def _is_live_roce(port: "PortState") -> bool:
    return (port.get("link_layer"), port.get("state"), port.get("rdma", True)) == ("ethernet", "active", True)


def _folder(port: "PortState") -> str:
    return rooted(f"/sys/class/infiniband/{port['device']}/ports/{port['port']}")


def _with(reading: "PortReading", congestion: "Congestion | None") -> "PortReading":
    state, values = reading
    if congestion is None or not _is_live_roce(state):
        return reading
    return {**state, "pause_gap": congestion[1]}, {**values, **congestion[0]}
