"""What saved outputs show."""

from typing import Literal, NamedTuple

from gpuctl.model.snapshot import Snapshot

Sight = Literal["gpus", "memory", "slowdowns", "kernel", "ports", "scheduler"]

UNTOLD = "?"
"""Begins a stand-in for a name that the model needs and an output lacks. For a number, it is negative."""
NO_PYTHON = "none"
"""As `HostInfo.python`, for a node that is read through nvidia-smi."""
MAX_UPTIME_S = 10 * 365 * 86400
"""A smaller time is in seconds since boot, which is all that plain dmesg tells."""


class InspectedFile(NamedTuple):
    name: str
    kinds: tuple[str, ...]
    """None at all for a file that is unknown or empty."""
    empty: bool
    notes: tuple[str, ...]


class Inspection(NamedTuple):
    snapshot: Snapshot
    files: tuple[InspectedFile, ...]
    dated: bool
    """Whether the snapshot's time comes from the files."""
    unseen: dict[Sight, tuple[str, ...]]
    """The nodes about which the files do not tell it."""
    assumptions: tuple[str, ...]
