"""A suite is data: a command, a reader and a floor."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

Reader = Literal[
    "dcgm-diag", "dcgm-discovery", "dcgm-dmon", "dcgm-health", "dcgm-nvlink", "fio", "gpu-burn", "hpcg",
    "hpl", "hpl-mxp", "nccl", "nvbandwidth", "perftest", "regex", "status",
]  # fmt: skip
Shape = Literal["node", "pairs", "bisect"]
Floor = Annotated[float, Meta(gt=0, le=1e18)]


class Suite(Struct, frozen=True, kw_only=True):
    """Each field but the name is a key of the config's `[suites.NAME]`."""

    name: str
    summary: str = ""
    command: str = ""
    """Shell text, run by `sh -e` in an empty folder that is removed afterwards."""
    server: str = ""
    """For pairs without MPI: this runs on one node, and `command` on the other."""
    reader: Reader = "status"
    pattern: str = ""
    """For the reader `regex`: its one group is the value."""
    must: str = ""
    must_not: str = ""
    """Patterns that the output has to hold, and may not hold."""
    unit: str = ""
    floor: Floor | dict[str, Floor] | None = None
    """The least that passes; in a table, by a word of the GPU's model."""
    tolerance: Annotated[float, Meta(ge=0, le=100)] = 10.0
    """How many percent under its peers still passes."""
    shape: Shape = "node"
    ranks: Annotated[int, Meta(ge=1, le=1024)] | Literal["gpus"] = 1
    """On each node."""
    time_limit: Annotated[float, Meta(ge=1, le=86400)] = 600.0
    """Of one run, in seconds."""
    folder: str = "/tmp"
    """Where the empty folder is made."""
    env: dict[str, str] = {}
    container: tuple[str, ...] = ()
    """The words that start a command inside the site's container."""
    sbatch: tuple[str, ...] = ()
    srun: tuple[str, ...] = ()
    mpirun: tuple[str, ...] = ("mpirun", "--bind-to", "none")

    def floor_for(self, hardware: str) -> float | None:
        """Whole words count, so that `h200` does not answer for a GH200. The longest that fits wins."""
        if not isinstance(self.floor, dict):
            return self.floor
        fitting = [model for model in self.floor if _words(model) in _words(hardware)]
        return self.floor[max(fitting, key=len)] if fitting else None


class SuiteTable(Struct, frozen=True):
    """One `[suites.NAME]` of a config file, checked."""

    name: str
    where: str
    values: tuple[tuple[str, object], ...]


def _words(text: str) -> str:
    return f" {' '.join(re.findall('[a-z0-9]+', text.lower()))} "
