"""What a plan may look at, and what its steps work through."""

import asyncio
import getpass
import os
from collections.abc import Iterable, Sequence

from gpuctl.model.errors import GpuctlError, UsageError
from gpuctl.model.hostlist import fold
from gpuctl.model.scheduling import ScheduledNode
from gpuctl.monitor.cluster import Cluster
from gpuctl.sources.scheduler import CanDrain, Scheduler


def engineer() -> str:
    """The person at the keyboard, even under sudo or with a login that the team shares."""
    try:
        name = (os.geteuid() == 0 and os.environ.get("SUDO_USER")) or getpass.getuser()
    except (KeyError, OSError):
        name = f"uid{os.getuid()}"
    return "_".join(name.split())


class Context:
    def __init__(self, cluster: Cluster, action_id: str) -> None:
        self.cluster = cluster
        self.settings = cluster.settings
        self.id = action_id
        self.user = engineer()
        self._next_read: asyncio.Task[tuple[ScheduledNode, ...]] | None = None

    @property
    def scheduler(self) -> Scheduler:
        if self.cluster.scheduler is None:
            raise UsageError("this action needs a scheduler", "Give --login HOST or --slurm-url URL")
        return self.cluster.scheduler

    @property
    def drainer(self) -> CanDrain:
        scheduler = self.scheduler
        if not isinstance(scheduler, CanDrain):
            raise GpuctlError(f"{scheduler.name} cannot take a node out of service")
        return scheduler

    async def scheduled(self, names: Sequence[str]) -> list[ScheduledNode]:
        """These nodes as the scheduler has them now. Callers that come together share one query."""
        if self._next_read is None:
            self._next_read = asyncio.create_task(self._read_nodes())
        return self.among(await asyncio.shield(self._next_read), names)

    def among(self, known: Iterable[ScheduledNode], names: Sequence[str]) -> list[ScheduledNode]:
        nodes = {node.name: node for node in known}
        if unknown := [name for name in names if name not in nodes]:
            raise UsageError(f"{self.scheduler.name} has no node {fold(unknown)}", "See `gpuctl get nodes`")
        return [nodes[name] for name in names]

    async def _read_nodes(self) -> tuple[ScheduledNode, ...]:
        await asyncio.sleep(0.05)
        self._next_read = None
        return await self.scheduler.read_nodes()
