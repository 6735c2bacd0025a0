"""The numbers that the rules about jobs judge by."""

from typing import Annotated

from msgspec import Meta

from gpuctl.findings.room.limits import RoomLimits


class JobLimits(RoomLimits, frozen=True, kw_only=True):
    startup_s: Annotated[
        float, Meta(description="A job that has not been seen to work may be starting for this long.")
    ] = 1200
    quiet_mib_per_s: Annotated[
        float, Meta(description="A GPU's NVLinks, or a node's ports or storage, are quiet under this rate.")
    ] = 20
    hang_s: Annotated[float, Meta(description="A job hangs once it has spun for this long.")] = 240
    hang_shared_s: Annotated[
        float, Meta(description="Or for this long, where the traffic on its nodes may be another job's.")
    ] = 600
    spin_util_pct: Annotated[
        float, Meta(description="A GPU that waits for another shows at least this utilisation.")
    ] = 90
    spin_power_pct: Annotated[
        float, Meta(description="A GPU that only waits draws less than this share of its power limit.")
    ] = 35
    spin_memory_pct: Annotated[
        float, Meta(description="A GPU that only waits reads or writes memory at most this much of the time.")
    ] = 2
    straggler_s: Annotated[
        float, Meta(description="A straggler lags for this much of its job's working time.")
    ] = 180
    straggler_share: Annotated[
        float, Meta(description="GPUs that lag in utilisation are a stage if over this share of a job.")
    ] = 0.25
    clock_lag_pct: Annotated[
        float, Meta(description="A clock this far under the job's median lags; half as far, if throttled.")
    ] = 10
    capped_lag_pct: Annotated[
        float, Meta(description="A clock held by the job's usual power cap lags only this far under it.")
    ] = 25
    util_lag_pct: Annotated[
        float, Meta(description="A GPU lags if its utilisation is this many points under the job's median.")
    ] = 10
    cpu_wait_pct: Annotated[
        float, Meta(description="A rank is short of CPU if it waits for one this much of the time.")
    ] = 20
    saturated_pct: Annotated[
        float, Meta(description="A straggler's CPUs or disk are the cause if this busy, unlike its peers'.")
    ] = 95
    storage_lag_ms: Annotated[
        float, Meta(description="A straggler's NFS mount is the cause if this slow, unlike its peers'.")
    ] = 50
    sockets_s: Annotated[float, Meta(description="A job must talk over TCP for this long.")] = 180
    sockets_mib_per_s: Annotated[
        float, Meta(description="A job talks over TCP if every node both sends and receives this much.")
    ] = 100
    idle_s: Annotated[float, Meta(description="An allocation is idle after this long without use.")] = 1800
    idle_util_pct: Annotated[float, Meta(description="A GPU is unused under this utilisation.")] = 5
    idle_gpus: Annotated[int, Meta(description="An idle job of this many GPUs is a warning.")] = 8
    oom_pct: Annotated[float, Meta(description="GPU memory is nearly full at this share.")] = 90
    oom_growth_s: Annotated[float, Meta(description="It must have grown steadily for this long.")] = 600
    oom_within_s: Annotated[float, Meta(description="At that rate it must run out within this time.")] = 1800
    leak_s: Annotated[float, Meta(description="A process has leaked this long after its job's end.")] = 120
