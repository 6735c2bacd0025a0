"""Runs the console's actions as tasks of its own: quitting would abandon one of Textual's workers."""

import asyncio
import contextlib
import sys
from collections.abc import Callable

from gpuctl.actions.executor import Executor
from gpuctl.actions.outcome import Outcome
from gpuctl.actions.plan import Plan
from gpuctl.monitor.cluster import Cluster
from gpuctl.store.records import AnyRecord
from gpuctl.views import look
from gpuctl.views.preview import conclusion


class Runs:
    def __init__(self, cluster: Cluster) -> None:
        self.executor = Executor(cluster)
        self.dry_run = cluster.settings.dry_run
        self._ascii = cluster.settings.ascii
        self._unseen: asyncio.Task[Outcome] | None = None

    def start(self, plan: Plan, on_record: Callable[[AnyRecord], None]) -> asyncio.Task[Outcome]:
        self._unseen = asyncio.create_task(self.executor.execute(plan, on_record))
        return self._unseen

    def seen(self) -> None:
        """The user has read how the last action ended."""
        self._unseen = None

    async def finish(self) -> None:
        """On quitting: end the present step, and print how the action ended, with its id."""
        if (task := self._unseen) is None:
            return
        if task.cancel():
            self._print("Finishing the step that is running…")
        await asyncio.wait([task])
        for line in ["Nothing was changed."] if task.cancelled() else conclusion(task.result()):
            self._print(str(line))

    def _print(self, line: str) -> None:
        with contextlib.suppress(OSError):  # The terminal may have hung up.
            print(look.to_ascii(line) if self._ascii else line, file=sys.__stderr__, flush=True)
