"""Whether a process gets on: any user may see that it is stopped, blocked or short of CPU."""

from typing import TYPE_CHECKING

from gpuctl.probe.files import read_text, whole_number
from gpuctl.probe.rates import Meter

if TYPE_CHECKING:
    from gpuctl.probe.wire import Process

_HALTS = {"T": "stopped", "D": "blocked"}  # Not `t`: a profiler or a debugger holds that one.


class Vitals:
    """Of one process. They change seldom, as each change costs a frame."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._state = ""
        self._since = 0.0
        self._waits = Meter()
        self._cpu_wait_pct: "int | None" = None

    def read(self, state: str, now: float, period: float, measure: bool) -> "Process":
        if state != self._state:
            self._state, self._since = state, now
        if measure:
            words = read_text(f"/proc/{self._pid}/schedstat").split()
            ns_per_s = self._waits.rate(whole_number(words[1]) if words[1:] else None, now)
            self._cpu_wait_pct = None if ns_per_s is None else min(100, int(ns_per_s / 1e8) * 10)
        halt = _HALTS.get(state) if now - self._since >= period else None
        return {"halt": halt, "cpu_wait_pct": self._cpu_wait_pct}
