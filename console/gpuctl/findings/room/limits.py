"""The numbers that these rules judge by."""

from typing import Annotated

from msgspec import Meta

from gpuctl.findings.incident_limits import IncidentLimits


class RoomLimits(IncidentLimits, frozen=True, kw_only=True):
    full_pct: Annotated[
        float, Meta(description="A file system with this share of its space or inodes in use is nearly full.")
    ] = 95
    nfs_latency_ms: Annotated[float, Meta(description="NFS is slow at this mean round trip.")] = 1000
    nfs_retransmit_pct: Annotated[
        float, Meta(description="NFS is losing calls if this share of them is sent again.")
    ] = 5
    host_event_s: Annotated[
        float, Meta(description="An OOM kill, an eviction or a corrected machine check is shown this long.")
    ] = 3600
    disk_error_s: Annotated[float, Meta(description="A disk's I/O error is shown for this long.")] = 86400
    corrected_errors: Annotated[
        int, Meta(description="Host memory is failing after this many corrected errors since boot.")
    ] = 1000
    mem_pressure_pct: Annotated[
        float,
        Meta(description="A node is short of memory if all its work waits for it this much of the time."),
    ] = 10
    inlet_hot_c: Annotated[float, Meta(description="Air this warm at a node's inlet is too hot.")] = 32
    hot_rack_share: Annotated[
        float, Meta(description="A rack is hot if this share of its nodes is, and at least two.")
    ] = 0.5
    drift_peers: Annotated[
        int, Meta(description="A setting is the usual one only if at least this many nodes have it.")
    ] = 3
    drift_share: Annotated[
        float, Meta(description="A setting is the usual one only if this share of like nodes has it.")
    ] = 0.75
    jobless_s: Annotated[
        float, Meta(description="A process is jobless only if it is this much older than the list of jobs.")
    ] = 30
    notice_s: Annotated[
        float, Meta(description="The end of a cloud node's lease is shown this long before it comes.")
    ] = 3600
