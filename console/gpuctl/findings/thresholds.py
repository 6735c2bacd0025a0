"""Every number that a rule judges by."""

from typing import Annotated

from msgspec import Meta

from gpuctl.findings.jobs.limits import JobLimits


class Thresholds(JobLimits, frozen=True, kw_only=True):
    """A Struct can have only one base, so the limits of the other rules are inherited in a chain."""

    xid_memory_s: Annotated[
        float, Meta(description="An event that needs no repair is shown for this long after its last line.")
    ] = 3600
    fallout_s: Annotated[
        float, Meta(description="An error this close in time to a fault on its node can be a consequence.")
    ] = 120
    slowdown_hold_beats: Annotated[
        int, Meta(description="A hardware slowdown stays open until it has been gone for this many beats.")
    ] = 15
    silent_s: Annotated[
        float, Meta(description="A connected node that sends no readings for this long is reported.")
    ] = 30
    completing_s: Annotated[
        float, Meta(description="A job still completing this long after its end is stuck.")
    ] = 600
    port_peer_share: Annotated[
        float, Meta(description="A port should be up if it is up on this share of the node's peers.")
    ] = 0.5
    fold_nodes: Annotated[
        int, Meta(description="The same finding on this many nodes becomes one finding.")
    ] = 4
