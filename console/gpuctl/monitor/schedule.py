"""Polls the scheduler, and keeps its last answer when it stops giving them."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from gpuctl.model.errors import GpuctlError
from gpuctl.model.scheduling import Schedule
from gpuctl.model.snapshot import Source
from gpuctl.model.text import counted
from gpuctl.sources.scheduler import Scheduler

MAX_BACKOFF_S = 60.0
OVERDUE_S = 10.0


class SchedulePoller:
    def __init__(self, scheduler: Scheduler, interval: float, on_read: Callable[[], None]) -> None:
        self.schedule: Schedule | None = None
        self.error: GpuctlError | None = None
        self._scheduler = scheduler
        self._interval = interval
        self._on_read = on_read
        self._read_at: float | None = None
        self._reading = asyncio.Lock()
        self._hurry = asyncio.Event()

    def source(self, now: float) -> Source:
        name, error = self._scheduler.name, str(self.error) if self.error else None
        if self._read_at is None:
            return Source(name, "failed" if error else "stale", error)
        if not error and now - self._read_at > self._interval + OVERDUE_S:
            error = f"{name} is slow to answer"
        if not error and self.schedule:
            skipped = [f"{counted(self.schedule.skipped, 'record')} could not be read"] * bool(
                self.schedule.skipped
            )
            return Source(name, "ok", "; ".join((*skipped, *self.schedule.warnings)) or None, self._read_at)
        return Source(name, "stale", error, self._read_at)

    def hurry(self) -> None:
        self._hurry.set()

    async def read(self) -> None:
        async with self._reading:
            try:
                self.schedule = await self._scheduler.read()
            except GpuctlError as error:
                self.error = error
            else:
                self.error, self._read_at = None, time.time()
            self._on_read()

    async def run(self) -> None:
        """Read at once, unless that was just done, and then for ever."""
        delay = self._interval if self.schedule or self.error else 0.0
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(delay):
                    await self._hurry.wait()
            self._hurry.clear()
            await self.read()
            backoff = min(delay * 1.5, 4 * self._interval, MAX_BACKOFF_S) if self.error else 0.0
            delay = max(self._interval, backoff)
