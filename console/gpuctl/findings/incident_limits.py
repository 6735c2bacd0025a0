"""The numbers that tell one incident from the next."""

from typing import Annotated

from msgspec import Meta

from gpuctl.findings.fabric.limits import FabricLimits


class IncidentLimits(FabricLimits, frozen=True, kw_only=True):
    reopen_s: Annotated[
        float, Meta(description="A finding that comes back within this time is the same incident.")
    ] = 600
    ended_s: Annotated[float, Meta(description="A finding that has ended is listed for this long.")] = 21600
    outage_nodes: Annotated[
        int, Meta(description="A switch or rack is blamed for no fewer silent nodes than this.")
    ] = 3
    outage_share: Annotated[
        float, Meta(description="It is blamed when more than this share of its nodes are silent.")
    ] = 0.5
    relapses: Annotated[
        int, Meta(description="A node is marked once it has failed this often within `relapse_s`.")
    ] = 3
    relapse_s: Annotated[float, Meta(description="A node's failure is remembered for this long.")] = 1209600
