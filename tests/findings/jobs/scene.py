"""A job on a few nodes, played forward in steps of 30 s."""

import dataclasses

import numpy as np
from msgspec.structs import replace

from gpuctl.findings.jobs.rules import job_checks, judge_job
from gpuctl.findings.thresholds import Thresholds
from gpuctl.model.gpu import Process
from gpuctl.model.history import History
from gpuctl.model.readings import GPU, HOST, PORT
from tests import fleet

WORK = {"nvlink_tx_bytes_per_s": 2e10, "mem_util_pct": 40}
SPIN = {"util_pct": 100, "power_w": 130, "nvlink_tx_bytes_per_s": 0, "mem_util_pct": 0, "tx_bytes_per_s": 0}
IDLE = SPIN | {"util_pct": 0, "power_w": 80}


class Scene:
    def __init__(self, nodes=2, age_s=3600):
        self.names = [f"gpu-a{number:02}" for number in range(1, nodes + 1)]
        self.job = fleet.job(nodes=self.names, started_at=fleet.NOW - age_s)
        self.now, self.history, self.nodes = fleet.NOW, History(), {}
        for place, name in enumerate(self.names):
            processes = tuple(
                Process(
                    100 + at, fleet.pci(at), job="4211", step="0", rank=8 * place + at, world_size=8 * nodes
                )
                for at in range(8)
            )
            held = {fleet.pci(at): ("4211",) for at in range(8)}
            self.nodes[name] = fleet.node(
                name, report=fleet.report(processes=processes), jobs=("4211",), gpu_jobs=held
            )

    def change(self, part, row, **changes):
        """One of `gpus`, `ports` or `processes`. With no changes, it goes."""
        node = self.nodes[self.names[row // 8]]
        items = list(getattr(node.report, part))
        items[row % 8 : row % 8 + 1] = [replace(items[row % 8], **changes)] if changes else []
        self.nodes[node.name] = replace(node, report=replace(node.report, **{part: tuple(items)}))
        return self

    def play(self, seconds, odd=None, **readings):
        """`readings` are those of every GPU, host and port; `odd` has others for some GPUs, by row."""
        base = fleet.snapshot(*self.nodes.values(), jobs=[self.job])
        arrays = {table.kind: getattr(base.arrays, table.kind).copy() for table in (HOST, GPU, PORT)}
        for name, value in (WORK | readings).items():
            table = next(table for table in (GPU, HOST, PORT) if name in table.column)
            arrays[table.kind][:, table.column[name]] = value
        for row, own in (odd or {}).items():
            arrays["gpu"][row, [GPU.column[name] for name in own]] = np.array([*own.values()])
        for _ in range(seconds // 30):
            self.now += 30
            self.snapshot = dataclasses.replace(
                base, taken_at=self.now, arrays=replace(base.arrays, **arrays)
            )
            self.history.record(self.now, self.snapshot.arrays)
        return self

    def found(self):
        return judge_job(self.snapshot, self.history, self.job, Thresholds())

    def named(self):
        return [(one.title, [f"{gpu.node}:{gpu.index}" for gpu in one.gpus]) for one in self.found()]

    def checks(self):
        return {
            one.rule: one.state for one in job_checks(self.snapshot, self.history, self.job, Thresholds())
        }
