"""One job's life and readings, from a model of synchronous steps: all ranks wait for the slowest."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from gpuctl.model.readings import Array

Kind = Literal["data", "pipeline", "small", "notebook"]

LIMIT_W, IDLE_W, SPIN_W, TOP_MHZ, MEMORY_BYTES = 700, 95, 135, 1980, 80 << 30
POWER_CAP = 0x4


class Workload:
    """A fault changes `speed`, `stall`, `comm`, `reasons` or `stuck`, and the readings follow from that."""

    def __init__(self, rng: np.random.Generator, kind: Kind, nodes: int, gpus: int, start: float) -> None:
        self._rng, self._kind, self._start = rng, kind, start
        self.nodes, self.count = nodes, nodes * gpus
        self.speed = np.ones(self.count)
        self.stall = np.abs(rng.normal(0.01, 0.008, self.count))
        """The time for which each GPU waits for its host, in units of a step's work."""
        self.stall[0] += rng.uniform(0, 0.05)  # Rank 0 also logs.
        self.comm = rng.uniform(0.08, 0.3)
        self.reasons = np.zeros(self.count)
        self.stuck: Array | None = None
        """Each GPU's utilisation in a hang."""
        self._work = rng.normal(1, 0.01, self.count)
        if kind == "pipeline":
            stages = min(self.count, int(rng.choice([2, 4, 8])))
            stage = np.arange(self.count) * stages // self.count
            self._work *= rng.uniform(0.6, 1, stages)[stage]
            self.stall += (rng.uniform(0, 0.3, stages) * (rng.random(stages) < 0.4))[stage]
        demand = rng.uniform(170, 260) if kind == "small" else rng.uniform(520, 860)
        self._demand_w = demand * rng.normal(1, 0.025, self.count)
        self._memory = rng.uniform(0.5, 0.985)
        self._phases = self._life()
        self.phase, self._until = "", start

    def _life(self) -> Iterator[tuple[str, float]]:
        rng = self._rng
        while self._kind == "notebook":
            yield "idle", rng.exponential(900)
            yield "train", rng.exponential(200)
        yield "idle", rng.uniform(20, 180)
        yield "load", rng.uniform(30, 480)
        if rng.random() < 0.5:
            yield "barrier", rng.uniform(30, 480)  # Rank 0 indexes the data or compiles.
        period, sharded, evaluates = rng.uniform(900, 3600), rng.random() < 0.5, rng.random() < 0.3
        while True:
            yield "train", period
            yield ("idle" if sharded else "barrier"), rng.uniform(5, 120)  # The state is serialised.
            yield ("save" if sharded else "save alone"), rng.uniform(20, 420)
            if evaluates:
                yield "evaluate alone", rng.uniform(60, 420)

    def read(self, now: float) -> tuple[dict[str, Array], dict[str, Array], float]:
        """Readings by GPU, readings by node, and what each port sends."""
        while now >= self._until:
            self.phase, lasts = next(self._phases)
            self._until += lasts
        rng, count = self._rng, self.count
        phase = self.phase if self.stuck is None else "hung"
        util, active, pace = self._activity(phase)
        # A sample catches a step at any point, and all ranks at about the same one.
        swing = 1 + rng.normal(0, 0.07) + rng.normal(0, 0.03, count)
        resting = IDLE_W + (SPIN_W - IDLE_W) * util
        wanted = resting + (self._demand_w - SPIN_W) * active * self.speed**2 * swing
        capped = wanted > LIMIT_W
        speed = self.speed * np.minimum(1, LIMIT_W / wanted) ** 0.6
        blips = 0x8 * (rng.random(count) < 0.0005)
        filled = min(1.0, (now - self._start) / 900) * self._memory + 0.005 * (now - self._start > 5000)
        gpus = {
            "util_pct": np.clip(100 * util + (active > 0) * rng.normal(0, 3, count), 0, 100),
            "mem_util_pct": 45 * active,
            "mem_used_bytes": np.full(count, filled * MEMORY_BYTES),
            "power_w": np.minimum(wanted, LIMIT_W) + rng.normal(0, 3, count),
            "sm_clock_mhz": np.round(TOP_MHZ * speed / 15) * 15,
            "clock_reasons": self.reasons + POWER_CAP * capped + blips,
            "nvlink_tx_bytes_per_s": (count > 1) * pace * 2e10 * swing,
        }
        storage = rng.exponential(1e6, self.nodes) + pace * 6e7 + 1e9 * (phase in ("load", "save"))
        storage[0] += 6e8 * (phase == "save alone")
        saves = phase.startswith("save")
        hosts = {
            "cpu_pct": np.clip(rng.normal(15 + 35 * pace, 8, self.nodes), 0, 100),
            "storage_bytes_per_s": storage,
            "ip_tx_bytes_per_s": storage * (1 if saves else 0.02),
            "ip_rx_bytes_per_s": storage * (0.02 if saves else 1),
        }
        return gpus, hosts, (self.nodes > 1) * pace * 8e9

    def _activity(self, phase: str) -> tuple[Array, Array, float]:
        """The shares of time in which each GPU runs any kernel and computes, and the steps' pace."""
        util, active = np.zeros((2, self.count))
        if phase == "train":
            computing = self._work / self.speed
            step = (computing + self.stall).max() + self.comm
            return 1 - self.stall / step, computing / step, 1 / step
        if self.stuck is not None:
            return self.stuck, active, 0
        if phase in ("barrier", "save alone", "evaluate alone"):
            util[1:] = 1
        if phase == "evaluate alone":
            util[0], active[0] = 0.8, 0.7
        return util, active, 0
