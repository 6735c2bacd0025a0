"""How well the rules about jobs do on simulated ones: `python -m benchmarks.job_findings faults|day|cost`."""

import argparse
import statistics
import sys
import time
from collections import Counter

import numpy as np

from benchmarks.training.cluster import Cluster
from benchmarks.training.faults import HANGS, STRAGGLERS, plant
from benchmarks.training.workload import Kind, Workload
from gpuctl.findings.jobs.causes import with_causes
from gpuctl.findings.jobs.hang import stopped_findings
from gpuctl.findings.jobs.turns import JobTurns
from gpuctl.findings.thresholds import Thresholds
from gpuctl.model.finding import Finding

BEAT_S = 10  # Five times the usual beat: the means are noisier, and the run is shorter.
PATIENCE_S = 900
KINDS: tuple[Kind, ...] = ("data", "data", "pipeline", "pipeline", "small")


class Console:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._thresholds = cluster, Thresholds()
        self._turns = JobTurns(self._thresholds)

    def warnings(self) -> list[Finding]:
        """Half a minute later."""
        snapshot = [self._cluster.beat(BEAT_S) for _ in range(3)][-1]
        found = [
            *stopped_findings(snapshot, self._thresholds),
            *self._turns.findings(snapshot, self._cluster.history),
        ]
        return [finding for finding in with_causes(found) if finding.severity != "info"]


def trial(seed: int, number: int) -> tuple[str, str, float]:
    """The fault, what became of it, and after how long. The first warning counts, and must be exact."""
    rng = np.random.default_rng([seed, number])
    fault = str(rng.choice(HANGS if number % 2 else STRAGGLERS))
    nodes = int(rng.choice([2, 4, 8, 16, 64] + [1] * (fault not in ("storage", "PCIe", "NIC"))))
    cluster = Cluster(nodes)
    load = Workload(rng, KINDS[rng.integers(len(KINDS))], nodes, 8, cluster.now)
    cluster.start("1", load, list(range(nodes)))
    console, due = Console(cluster), cluster.now + rng.uniform(1200, 2400)
    while cluster.now < due or load.phase != "train":
        cluster.beat(BEAT_S)
    blamed, planted = plant(rng, cluster, load, fault, int(rng.integers(load.count))), cluster.now
    while cluster.now < planted + PATIENCE_S:
        if found := console.warnings():
            named = {
                8 * cluster.names.index(gpu.node) + (gpu.index or 0) for one in found for gpu in one.gpus
            }
            expected = "job hangs" if fault in HANGS else f"straggler: {fault}"
            right = (
                "right" if all(one.title.startswith(expected) for one in found) else "right GPU, other cause"
            )
            return fault, right if named == blamed else "wrong or too few GPUs", cluster.now - planted
    return fault, "missed", PATIENCE_S


def faults(seed: int, count: int = 200) -> bool:
    trials = [trial(seed, number) for number in range(count)]
    for fault in (*STRAGGLERS, *HANGS):
        own = [one for one in trials if one[0] == fault]
        delay = statistics.median(one[2] for one in own) if own else 0
        print(f"{fault:12} median {delay:4.0f} s  {dict(Counter(one[1] for one in own))}")
    right = sum(one[1].startswith("right") for one in trials)
    print(f"{right} of {count} named to the right GPU")
    return right >= 0.95 * count


def day(seed: int, nodes: int = 128, seconds: float = 86400) -> bool:
    """An eighth of the nodes is shared by jobs of one and four GPUs."""
    rng, cluster = np.random.default_rng(seed), Cluster(nodes)
    console, end, shared = Console(cluster), cluster.now + seconds, nodes // 8
    free = list(range(shared, nodes))
    slots = [([host], part) for host in range(shared) for part in (range(4), range(4, 5))]
    running: dict[str, tuple[float, list[int], range]] = {}
    alarms: dict[str, str] = {}
    started = 0
    while cluster.now < end:
        for job_id, (until, hosts, part) in list(running.items()):
            if until <= cluster.now:
                cluster.end(job_id)
                del running[job_id]
                free += hosts if len(part) == 8 else []
                slots += [(hosts, part)] * (len(part) < 8)
        size = int(rng.choice([1, 2, 4, 8, 16, 32, 64]))
        starting, slots = slots[:1], slots[1:]
        if size <= len(free):
            starting, free = [*starting, (free[:size], range(8))], free[size:]
        for hosts, part in starting:
            started += 1
            kind = "notebook" if len(part) == 1 else KINDS[rng.integers(len(KINDS))]
            cluster.start(str(started), Workload(rng, kind, len(hosts), len(part), cluster.now), hosts, part)
            running[str(started)] = (cluster.now + 300 + rng.exponential(3 * 3600), hosts, part)
        for finding in console.warnings():
            alarms.setdefault(finding.id, f"{finding.title}: {' / '.join(finding.evidence[:2])}")
    print(*alarms.values(), f"{started} jobs on {nodes} nodes, {len(alarms)} warnings", sep="\n")
    return not alarms


def cost(seed: int, nodes: int = 4096) -> bool:
    """CPU time of a 2 s beat, with a full history."""
    for size in (1, 64, 1024):
        rng, cluster = np.random.default_rng(seed), Cluster(nodes)
        for first in range(0, nodes, size):
            load = Workload(rng, "data", size, 8, cluster.now)
            cluster.start(str(first), load, list(range(first, first + size)))
        snapshot, turns, spent = cluster.beat(1500), JobTurns(Thresholds()), []
        for beat in range(61):
            cluster.history.record(cluster.now + 30 * beat, snapshot.arrays)
        for beat in range(15):
            later = type(snapshot)(
                cluster.now + 1800 + 2 * beat, snapshot.arrays, snapshot.nodes, snapshot.jobs
            )
            began = time.process_time()
            turns.findings(later, cluster.history)
            spent.append(1000 * (time.process_time() - began))
        print(f"jobs of {size:4} nodes: mean {statistics.mean(spent[1:]):.0f} ms, most {max(spent):.0f} ms")
    return True


if __name__ == "__main__":
    parts = {"faults": faults, "day": day, "cost": cost}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    sys.exit(not parts[options.part](options.seed))
