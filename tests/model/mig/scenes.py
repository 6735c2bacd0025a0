"""Snapshots with GPUs in MIG mode."""

from gpuctl.model.gpu import MigInstance, Process
from gpuctl.model.scheduling import Gres, Job
from tests import fleet


def sliced(index, *specs):
    """Each as `3g.40gb@4`, or with no place. Their ids count from 0."""
    parts = [spec.partition("@") for spec in specs]
    mig = tuple(
        MigInstance(profile, gi, 0, start=int(start) if start else None)
        for gi, (profile, _, start) in enumerate(parts)
    )
    return fleet.gpu(index, mig_mode=True, mig_slices=8, mig=mig)


def running(gi, index=0, job="7"):
    return Process(100, fleet.pci(index), gi, None if gi is None else 0, user="ada", job=job)


def mig_node(*gpus, processes=(), used=None, **scheduled):
    held = tuple(Gres(count, profile, profile) for profile, count in (used or {}).items())
    return fleet.node(
        "gpu-m01",
        report=fleet.report(gpus=gpus, processes=tuple(processes)),
        scheduled=fleet.scheduled("gpu-m01", partitions=("mig",), gres_used=held, **scheduled),
    )


def waiting(job_id, profile, **changes):
    fields = {"reason": "Resources", "partition": "mig", "gpus_total": 1, "gpu_type": profile} | changes
    return Job(job_id, "serve", "bob", "pending", **fields)
