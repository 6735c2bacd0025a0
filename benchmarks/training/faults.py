"""Faults to plant in a job that fills its cluster."""

import numpy as np
from msgspec.structs import replace

from benchmarks.training.cluster import Cluster
from benchmarks.training.workload import LIMIT_W, Workload
from gpuctl.model.storage import Mount, Nfs, Storage

STRAGGLERS = ("heat", "power brake", "power limit", "low clock", "CPU", "storage", "PCIe", "NVLink", "NIC")
HANGS = ("idle", "stopped", "blocked", "exited", "lost")


def plant(rng: np.random.Generator, cluster: Cluster, load: Workload, fault: str, row: int) -> set[int]:
    """Returns the rows of the GPUs that are to blame."""
    name, at = cluster.names[row // 8], row % 8

    def change(part: str, **changes: object) -> None:
        items = list(getattr(cluster.nodes[name].report, part))
        items[at] = replace(items[at], **changes)
        cluster.report(name, **{part: tuple(items)})

    report = cluster.nodes[name].report
    if fault in HANGS:
        load.stuck = np.ones(load.count)
        load.stuck[row] = fault == "stopped" and rng.random() < 0.5  # Its last kernel may spin on.
    match fault:
        case "heat":
            load.speed[row], load.reasons[row] = rng.uniform(0.5, 0.92), rng.choice([0x20, 0x48])
        case "power brake":
            load.speed[row], load.reasons[row] = rng.uniform(0.2, 0.5), 0x88
        case "power limit":
            load.speed[row] = rng.uniform(0.6, 0.9)
            change("gpus", power_limit_w=round(LIMIT_W * load.speed[row] ** 2))
        case "low clock":
            load.speed[row] = rng.uniform(0.55, 0.9)
        case "CPU":
            load.stall[row] += (lost := rng.uniform(0.15, 1))
            change("processes", cpu_wait_pct=int(10 * lost / (0.5 + lost)) * 10)
        case "storage":
            rows = list(range(row - at, row - at + 8))
            load.stall[rows] += rng.uniform(0.15, 1)
            nfs = Nfs(latency_ms=rng.uniform(60, 900))
            cluster.report(name, storage=Storage((Mount("/data", "nfs:/data", "nfs", True, "ok", nfs=nfs),)))
            return set(rows)
        case "PCIe":
            cluster.pcie_width[row] = rng.choice([4, 8])
        case "NVLink":
            down = rng.integers(1, 7)
            change(
                "gpus", nvlinks=tuple(replace(k, up=bool(k.link >= down)) for k in report.gpus[at].nvlinks)
            )
        case "NIC":
            change("ports", rate_gbps=float(rng.choice([100, 200])))
        case "stopped" | "blocked":
            change("processes", halt=fault)
        case "exited":
            cluster.report(name, processes=report.processes[:at] + report.processes[at + 1 :])
        case "lost":
            change("gpus", status="lost")
            cluster.live[row] = False
    if fault in ("PCIe", "NVLink", "NIC"):
        load.comm *= 2
    return {row}
