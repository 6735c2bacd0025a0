"""Nodes that are kept from users while a suite runs on them."""

from msgspec import Struct


class Hold(Struct, frozen=True):
    """The journal stores it, so that what an interrupted action left can be let go."""

    name: str
    """Of both the reservation and the job."""
    user: str
    nodes: tuple[str, ...]
    partition: str
    gpus: int
    """On the node that has fewest."""
    limit_s: float
    wait_s: float = 0.0
    """For other jobs to end first."""
    drained: dict[str, str] = {}
    """The nodes that are out of service, each with its reason."""
    down: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    """The site's own, for the job."""
