"""What a run measured, and what that makes of a node."""

from typing import Literal

from msgspec import Struct

Grade = Literal["pass", "slow", "failed", "missing", "unclear"]


class Measurement(Struct, frozen=True):
    """What one program's output says. More is better."""

    value: float | None = None
    unit: str = ""
    parts: dict[str, float] = {}
    """The figures behind the value, such as one for each GPU."""
    notes: tuple[str, ...] = ()
    fault: str | None = None
    """Why it is no pass, whatever the value."""
    missing: bool = False
    """The fault is that the program is not there."""


class Trial(Struct, frozen=True):
    """One run on one group of nodes."""

    nodes: tuple[str, ...]
    measurement: Measurement
    output: str | None = None
    """The file that keeps all that it printed."""


class Score(Struct, frozen=True):
    """One node's result in one suite. The journal stores it."""

    suite: str
    grade: Grade
    why: str
    value: float | None = None
    unit: str = ""
    floor: float | None = None
    peers: float | None = None
    """The value that it was compared with."""
    partners: tuple[str, ...] = ()
    """The other nodes of the run that decided."""
    parts: dict[str, float] = {}
    notes: tuple[str, ...] = ()
    output: str | None = None


def figure(value: float) -> str:
    """Four digits or more, and never an exponent."""
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}" if value >= 0.001 else f"{value:.6f}"
