"""The parts of a cluster that seldom change, and so are seldom asked for."""

import time
from collections.abc import Awaitable, Callable, Iterable

from msgspec import Struct, field

from gpuctl.model.scheduling import Job, Partition, Reservation, Schedule, ScheduledNode
from gpuctl.sources.slurm.ids import job_order
from gpuctl.sources.slurm.scontrol import Topology

MAX_AGE_S = 300.0


class Site(Struct, frozen=True):
    partitions: tuple[Partition, ...]
    reservations: tuple[Reservation, ...]
    topology: Topology = field(default_factory=Topology)

    def schedule(self, nodes: Iterable[ScheduledNode], jobs: Iterable[Job], skipped: int) -> Schedule:
        return Schedule(
            nodes=tuple(map(self.topology.place, nodes)),
            jobs=tuple(sorted(jobs, key=lambda job: job_order(job.id))),
            partitions=self.partitions,
            reservations=self.reservations,
            skipped=skipped,
        )


class SiteCache:
    def __init__(self, read: Callable[[], Awaitable[Site]]) -> None:
        self._read = read
        self._site: Site | None = None
        self._read_at = 0.0

    async def get(self) -> Site:
        # The wall clock, since the monotonic one stops while a laptop sleeps.
        if self._site is None or not 0 <= time.time() - self._read_at < MAX_AGE_S:
            self._site = await self._read()
            self._read_at = time.time()
        return self._site
