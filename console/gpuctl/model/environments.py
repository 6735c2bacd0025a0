"""What was read, on request, from the environments of a job's processes."""

from msgspec import Struct
from msgspec.structs import replace

from gpuctl.model.gpu import Process


class Environment(Struct, frozen=True):
    node: str
    process: Process
    """With the rank and the launcher that its variables give."""
    settings: dict[str, str] = {}
    """Those of `variables.SETTINGS` that it started with."""


class Environments(Struct, frozen=True):
    at: float
    read: dict[tuple[str, int, int | None], Environment] = {}
    """By node, pid and start, which name one process for good."""
    gaps: tuple[str, ...] = ()
    """What could not be read, and why."""

    def placed(self, node: str, process: Process) -> Process:
        """The process, with the rank that the probe was not allowed to see."""
        one = self.read.get((node, process.pid, process.start_ticks))
        if one is None or not process.environ_hidden:
            return process
        known = {name: getattr(one.process, name) for name in ("rank", "world_size", "launcher", "worker")}
        return replace(process, **known, environ_hidden=False)
