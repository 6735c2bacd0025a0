"""What every scheduler offers, and the small capabilities that only some have."""

from typing import Protocol, runtime_checkable

from gpuctl.model.requests import Request
from gpuctl.model.scheduling import Schedule, ScheduledNode


class Scheduler(Protocol):
    """Every call has its own deadline, and raises a GpuctlError rather than return less than the truth."""

    @property
    def name(self) -> str:
        """`slurm`."""

    @property
    def route(self) -> str:
        """How it is reached, for people: `commands on login1`."""

    async def read(self) -> Schedule: ...

    async def read_nodes(self) -> tuple[ScheduledNode, ...]:
        """Only the nodes, which is much cheaper."""

    async def send(self, request: Request) -> str:
        """Send a change and return what was answered. Only the executor calls this."""

    async def close(self) -> None: ...


@runtime_checkable
class CanDrain(Protocol):
    """Both raise a GpuctlError where this route to the scheduler cannot make the change."""

    def drain(self, node: ScheduledNode, reason: str) -> Request: ...

    def resume(self, node: ScheduledNode) -> Request: ...
