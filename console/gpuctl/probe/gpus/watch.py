"""The thread that decides when the GPUs are read, and when NVML is left closed."""

import contextlib
import os
import select
import threading
import time
from typing import TYPE_CHECKING, Callable

from gpuctl.probe.gpus.census import Census, cuda_clients
from gpuctl.probe.gpus.inventory import Inventory, View
from gpuctl.probe.gpus.pause import Pause
from gpuctl.probe.gpus.reader import Reader
from gpuctl.probe.host import module_version
from gpuctl.probe.lifetime import start_thread
from gpuctl.probe.nvml.session import Absence
from gpuctl.probe.pace import Pace

if TYPE_CHECKING:
    from gpuctl.probe.wire import NvmlState

ALERT_GAP_S = 1.0  # In a flood of Xids, the other alerts wait for a beat.

_NEVER = float("-inf")


class GpuWatch:
    """Open NVML blocks resets and MIG changes, so it stays open only while the GPUs have processes."""

    def __init__(self, pace: Pace, partial: bool, on_change: "Callable[[], None]") -> None:
        self._pace = pace
        self._on_change = on_change
        self._census = Census()
        self._inventory = Inventory(partial)
        self._inventory.expect(*self._census.take())
        self._reader = Reader(self._inventory, pace, on_stall=self._publish)
        self._pause = Pause()
        self._module_version = module_version()
        self._cuda_clients = cuda_clients()
        self._surveyed_at = self._alerted_at = self._eager_until = _NEVER
        self._alerted = False
        self._bell, self._ringer = os.pipe()
        os.set_blocking(self._ringer, False)
        self._resting = threading.Event()
        self._resting.set()
        self._overdue = False
        self.view = self._view()
        start_thread(self._run)

    def beat(self) -> None:
        self._overdue = not self._resting.is_set()
        self._resting.clear()
        self._ring()

    def wait(self, patience: float) -> None:
        """For this beat's reading, unless an earlier one is still under way."""
        self._resting.wait(0 if self._overdue else patience)

    def alert(self) -> None:
        """The kernel has said something about a GPU: read everything now."""
        self._alerted = True
        if time.monotonic() - self._alerted_at >= ALERT_GAP_S:
            self._alerted_at = time.monotonic()
            self._ring()

    def _ring(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self._ringer, b".")

    def _run(self) -> None:
        while True:
            holder = self._pause.connection if self._pause.active else None
            watched = [self._bell, holder.fileno()] if holder else [self._bell]
            if self._bell in select.select(watched, [], [])[0]:
                os.read(self._bell, 1 << 16)
            self._turn()
            self._resting.set()

    def _turn(self) -> None:
        detail = self._pause.detail
        was_paused = self.view.nvml["status"] == "paused"
        self._pause.check()
        if self._pause.active:
            if not was_paused:
                self._let_go()
            return

        released = self._reader.quarantine.review()
        if released:
            self._reader.close()
        clients, now = cuda_clients(), time.monotonic()
        if clients != self._cuda_clients:  # A program takes a while to go from the driver to a GPU.
            self._cuda_clients, self._eager_until = clients, now + self._pace.slow
        alerted, self._alerted = self._alerted, False
        active = bool(self.view.clients) or now < self._eager_until
        period = self._pace.slow if active or self._reader.persistent else self._pace.cold
        thorough = alerted or released or was_paused or self._pace.due(now - self._surveyed_at, period)
        if thorough or active:
            self._read(thorough)
        elif detail != self._pause.detail:
            self._publish()

    def _read(self, thorough: bool) -> None:
        if thorough:
            self._surveyed_at = time.monotonic()
            self._module_version = module_version()
            self._inventory.expect(*self._census.take())
        self._reader.read(thorough)
        self._publish()
        if not self.view.clients:
            self._reader.close()

    def _let_go(self) -> None:
        self._reader.close()
        self._reader.quarantine.recall_scout()
        self._inventory.mark_all(Absence("paused", str(self._pause.detail)))
        self._publish()

    def _publish(self) -> None:
        self.view = self._view()
        self._on_change()

    def _view(self) -> View:
        nvml: "NvmlState" = self._reader.nvml
        if self._pause.active:
            nvml = {"status": "paused", "detail": self._pause.detail}
        elif self._pause.detail:
            nvml = {**nvml, "detail": "; ".join(filter(None, [nvml.get("detail"), self._pause.detail]))}
        driver = self._reader.driver
        return self._inventory.view(nvml, driver.version or self._module_version, driver.cuda)
