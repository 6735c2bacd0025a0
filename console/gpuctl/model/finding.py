"""Something that is wrong, whom it hurts, and what to do about it."""

from typing import Literal, get_args

from msgspec import Struct

Severity = Literal["critical", "warning", "info"]
Remedy = Literal["none", "watch", "tell_owner", "drain", "restart", "reset", "reboot", "inspect", "rma"]

SEVERITY_ORDER: dict[Severity, int] = {"critical": 0, "warning": 1, "info": 2}
REMEDY_ORDER: dict[Remedy, int] = {remedy: place for place, remedy in enumerate(get_args(Remedy))}
"""From the mildest to the most drastic."""


class GpuRef(Struct, frozen=True):
    node: str
    index: int | None
    pci: str
    uuid: str | None = None


class PortRef(Struct, frozen=True):
    node: str
    device: str
    port: int


class Finding(Struct, frozen=True, kw_only=True):
    id: str
    """The same for as long as the incident lasts, and on every console."""
    since: float | None = None
    """Where a rule cannot tell, the monitor fills in when it first saw the finding."""
    rule: str
    severity: Severity
    title: str
    """What is wrong, without saying where: `fell off the bus (Xid 79)`."""
    remedy: Remedy
    next_step: str
    """One sentence that tells the engineer what to do."""
    nodes: tuple[str, ...] = ()
    gpus: tuple[GpuRef, ...] = ()
    ports: tuple[PortRef, ...] = ()
    jobs: tuple[str, ...] = ()
    xids: tuple[int, ...] = ()
    evidence: tuple[str, ...] = ()
    blind: bool = False
    """It reports that gpuctl cannot see something, not that something is broken."""
    quieted: Severity | None = None
    """Its usual severity, while a maintenance reservation makes it expected and so only `info`."""
    ended_at: float | None = None
    returns: int = 0
    """How often it went away and soon came back."""
    acknowledged_by: str | None = None
    silenced_by: str | None = None
    silence_ends_at: float | None = None
    comment: str | None = None
    """Of whoever acknowledged or silenced it."""


class Failure(Struct, frozen=True):
    """One time that a node failed, by a fault of its own."""

    node: str
    at: float
    rule: str
    title: str
    boot_id: str | None = None
    dated: bool = False
    """`at` is when the fault began, and not just when a console first saw it."""
