"""Sums and means over live readings. What is not known is left out, never counted as 0."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from gpuctl.model.finding import Severity
from gpuctl.model.readings import GPU, PORT, Array
from gpuctl.model.snapshot import Snapshot


def known(values: Array) -> Array:
    return values[~np.isnan(values)]


def mean(values: Array) -> float | None:
    return float(values.mean()) if len(values := known(values)) else None


def total(values: Array) -> float | None:
    return float(values.sum()) if len(values := known(values)) else None


def highest(values: Array) -> float | None:
    return float(values.max()) if len(values := known(values)) else None


def gpu_values(snapshot: Snapshot, reading: str, rows: Sequence[int]) -> Array:
    """The last known value in each of these rows, live or not."""
    return snapshot.arrays.gpu[list(rows), GPU.column[reading]]


def port_values(snapshot: Snapshot, reading: str, rows: Sequence[int]) -> Array:
    return snapshot.arrays.port[list(rows), PORT.column[reading]]


class Totals(Struct, frozen=True):
    nodes: int
    nodes_live: int
    gpus: int
    """For each node, the scheduler's count or what was seen, whichever is more."""
    allocated_pct: float | None
    """Of the scheduler's whole GPUs."""
    util_pct: float | None
    power_w: float | None
    tx_bytes_per_s: float | None
    findings: dict[Severity, int]


def fleet_totals(snapshot: Snapshot) -> Totals:
    arrays, gpus, scheduled, allocated = snapshot.arrays, 0, 0, 0
    for node in snapshot.nodes.values():
        count = node.scheduled.gpus_total if node.scheduled else 0
        gpus += max(count, len(node.report.gpus))
        scheduled += count
        allocated += node.scheduled.gpus_allocated if node.scheduled else 0
    return Totals(
        nodes=len(snapshot.nodes),
        nodes_live=int(arrays.live_hosts.sum()),
        gpus=gpus,
        allocated_pct=100 * allocated / scheduled if scheduled else None,
        util_pct=mean(arrays.gpu[arrays.live_gpus, GPU.column["util_pct"]]),
        power_w=total(arrays.gpu[arrays.live_gpus, GPU.column["power_w"]]),
        tx_bytes_per_s=total(arrays.port[arrays.live_ports, PORT.column["tx_bytes_per_s"]]),
        findings=Counter(finding.severity for finding in snapshot.findings if not finding.silenced_by),
    )
