"""Why a GPU is kept waiting by its host: what its node is short of, and the job's other nodes are not."""

from collections.abc import Callable, Iterable

import numpy as np

from gpuctl.findings.jobs.watch import Watch, mean, middle
from gpuctl.model.gpu import Process
from gpuctl.model.node import Node


def rank_shortage(watch: Watch, process: Process | None) -> tuple[str, str] | None:
    """The cause, and the evidence for it."""
    if process and (process.cpu_wait_pct or 0) >= watch.limits.cpu_wait_pct:
        return "CPU", f"pid {process.pid} waits for a CPU {process.cpu_wait_pct}% of the time"
    if process and process.halt == "blocked":
        return "storage", f"pid {process.pid} is blocked in the kernel"
    return None


def node_shortage(watch: Watch, node: Node, points: int) -> tuple[str, str] | None:
    """The same, for what all of the job's GPUs on the node go short of."""
    limits = watch.limits
    if hung := next((mount.path for mount in node.report.storage.mounts if mount.state == "hung"), None):
        return "storage", f"{hung} does not answer"
    if latency := _unlike_peers(watch, node, _nfs_latencies, limits.storage_lag_ms):
        return "storage", f"its NFS calls take {latency:,.0f} ms"
    if busy := _unlike_peers(watch, node, _disk_loads, limits.saturated_pct):
        return "storage", f"a disk is {busy:.0f}% busy"
    loads = mean(watch.host("cpu_pct", points))
    load = loads[[one.name for one in watch.nodes].index(node.name)]
    if load >= limits.saturated_pct > -middle(-loads):
        return "CPU", f"its node's CPUs are {load:.0f}% busy"
    return None


def _nfs_latencies(node: Node) -> Iterable[float]:
    return (mount.nfs.latency_ms or 0 for mount in node.report.storage.mounts if mount.nfs)


def _disk_loads(node: Node) -> Iterable[float]:
    return (disk.busy_pct or 0 for disk in node.report.storage.disks)


def _unlike_peers(
    watch: Watch, node: Node, figures: Callable[[Node], Iterable[float]], limit: float
) -> float | None:
    own = max(figures(node), default=0)
    if own < limit:
        return None
    others = [max(figures(other), default=0) for other in watch.nodes if other is not node]
    return own if others and np.median(others) < limit else None
