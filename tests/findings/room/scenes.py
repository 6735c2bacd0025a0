"""Small fleets with storage, sensors and logs."""

import dataclasses

from msgspec.structs import replace

from gpuctl.model.kernel import KernelLog
from gpuctl.model.readings import HOST
from gpuctl.model.storage import Mount, Storage
from gpuctl.sources.kernel.host_events import HostEventLog
from tests import fleet
from tests.fleet import NOW

HOME = Mount("/home", "nas:/home", "nfs4", True, "ok", used_pct=40)
SCRATCH = Mount("/scratch", "/dev/md0", "xfs", False, "ok", used_pct=40)


def logged(*lines, age=60):
    log = HostEventLog()
    for line in lines:
        log.add(line, NOW - age)
    return KernelLog("kmsg", host_events=log.events)


def node(number, *mounts, rack=None, slurm=None, fields=None, **report):
    """gpu-a0N, where job N has run for ten minutes."""
    name, job = f"gpu-a{number:02}", str(number)
    report.setdefault("storage", Storage(mounts))
    fields = {"jobs": (job,), "job_starts": {job: NOW - 600}, **(fields or {})}
    scheduled = fleet.scheduled(name, rack=rack, **(slurm or {}))
    return fleet.node(name, report=fleet.report(**report), scheduled=scheduled, **fields)


def with_host_readings(snapshot, name, values):
    """`values` has one for each node, in order."""
    host = snapshot.arrays.host.copy()
    host[:, HOST.column[name]] = values
    return dataclasses.replace(snapshot, arrays=replace(snapshot.arrays, host=host))
