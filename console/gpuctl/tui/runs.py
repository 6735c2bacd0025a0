"""The actions that this console has started. They are not Textual's workers, which quitting abandons."""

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
        self._running: set[asyncio.Task[Outcome]] = set()

    def start(self, plan: Plan, on_record: Callable[[AnyRecord], None]) -> asyncio.Task[Outcome]:
        task = asyncio.create_task(self.executor.execute(plan, on_record))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def finish(self) -> None:
        """End the present step of each, and print how it ended, with its id."""
        for task in list(self._running):
            task.cancel()
            self._print("Finishing the step that is running…")
            await asyncio.wait([task])
            for line in ["Nothing was changed."] if task.cancelled() else conclusion(task.result()):
                self._print(str(line))

    def _print(self, line: str) -> None:
        with contextlib.suppress(OSError):  # The terminal may have hung up.
            print(look.to_ascii(line) if self._ascii else line, file=sys.stderr)
