"""A reading that is taken again and again on a thread of its own, because a drive or a BMC can stall it."""

import threading
import time
from typing import Callable, Generic, TypeVar

from gpuctl.probe.lifetime import start_thread
from gpuctl.probe.pace import Pace

T = TypeVar("T")

PRIMING_S = 0.1
STALLED_ROUND_S = 10.0


class Round(Generic[T]):
    def __init__(self, read: "Callable[[], T]", pace: Pace, period: float, rates: bool = False) -> None:
        """With `rates`, the first reading is taken twice."""
        self._read = read
        self._pace = pace
        self._period = period
        self._rates = rates
        self._latest: "T | None" = None
        self._began_at = float("-inf")
        self._done = threading.Event()
        self._done.set()
        self._asked = threading.Event()
        start_thread(self._serve)
        self.latest()

    def wait(self, deadline: float) -> None:
        self._done.wait(max(0.0, deadline - time.monotonic()))

    def latest(self) -> "T | None":
        """Never waits. `None` before the first reading, and while one is overdue."""
        age = time.monotonic() - self._began_at
        if not self._done.is_set():
            return self._latest if age < STALLED_ROUND_S else None
        if self._pace.due(age, self._period):
            self._began_at = time.monotonic()
            self._done.clear()
            self._asked.set()
        return self._latest

    def _serve(self) -> None:
        if self._rates:
            self._read()
            time.sleep(PRIMING_S)
        while self._asked.wait():
            self._asked.clear()
            self._latest = self._read()
            self._done.set()
