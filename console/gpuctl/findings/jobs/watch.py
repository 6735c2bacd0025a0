"""What has been seen of one job: its GPUs, and the 30 s means of their readings since it started."""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuctl.findings.thresholds import Thresholds
from gpuctl.findings.wording import span
from gpuctl.model.finding import Finding
from gpuctl.model.history import COARSE_S, Frame, History
from gpuctl.model.readings import GPU, MIB, Array
from gpuctl.model.scheduling import Job
from gpuctl.model.seats import seats_of
from gpuctl.model.snapshot import Snapshot

Flags = NDArray[np.bool_]
MIN_POINTS = 3


class Verdict(NamedTuple):
    state: Literal["found", "fine", "not_checked", "not_applicable"]
    detail: str
    findings: tuple[Finding, ...] = ()


def found(*findings: Finding) -> Verdict:
    return Verdict("found", findings[0].title, findings)


def middle(values: Frame | Array) -> Array:
    """The upper median along the last axis, of what is known. Of two GPUs, it is the faster one's."""
    known = np.count_nonzero(~np.isnan(values), axis=-1, keepdims=True)
    return np.take_along_axis(np.sort(values), known // 2, axis=-1)[..., 0].astype(float)


def mean(values: Frame | Array) -> Array:
    """Over time, of what is known."""
    known = np.count_nonzero(~np.isnan(values), axis=0)
    return np.where(known, np.nansum(values, axis=0) / np.maximum(known, 1), np.nan)


class Watch:
    """Each array has a line for each of `times`, and a column for each of `seats` or of `nodes`."""

    def __init__(self, snapshot: Snapshot, history: History, job: Job, limits: Thresholds) -> None:
        self.snapshot, self.history, self.job, self.limits = snapshot, history, job, limits
        # The readings of a shared GPU are not this job's alone, and one in MIG mode has no utilisation.
        self.seats = [
            seat
            for seat in seats_of(snapshot, job.id, job.nodes)
            if len(seat.node.gpu_jobs[seat.state.pci]) == 1 and not seat.state.mig_mode
        ]
        self.nodes = list({seat.node.name: seat.node for seat in self.seats}.values())
        self.rows = np.array([seat.row for seat in self.seats], np.intp)
        self.quiet = limits.quiet_mib_per_s * MIB
        times = history.gpu.mean_times()
        self.times = times[times >= (job.started_at or 0)]
        self._means: dict[str, Frame] = {}

    def gpu(self, reading: str) -> Frame:
        if reading not in self._means:
            self._means[reading] = self.history.gpu.means(reading, self.rows, len(self.times))
        return self._means[reading]

    def host(self, reading: str, last: int) -> Frame:
        return self.history.host.means(reading, np.array([node.rows.host for node in self.nodes]), last)

    def rdma_sent(self, last: int) -> Array:
        """By each node, over all of its RDMA ports. NaN where none has a reading."""
        rows = [
            [row for row, port in zip(node.rows.ports, node.report.ports, strict=True) if port.rdma]
            for node in self.nodes
        ]
        flat = np.array([row for own in rows for row in own], np.intp)
        sent = self.history.port.means("tx_bytes_per_s", flat, last)
        owners = np.repeat(np.arange(len(rows)), [len(own) for own in rows])
        totals, known = np.zeros((last, len(rows))), np.zeros((last, len(rows)))
        np.add.at(totals.T, owners, np.nan_to_num(sent).T)
        np.add.at(known.T, owners, ~np.isnan(sent).T)
        return np.where(known, totals, np.nan)

    def now(self, reading: str) -> Array:
        arrays = self.snapshot.arrays
        return np.where(arrays.live_gpus[self.rows], arrays.gpu[self.rows, GPU.column[reading]], np.nan)

    @cached_property
    def power_limits(self) -> Array:
        return np.array([seat.state.power_limit_w or np.nan for seat in self.seats], float)

    @cached_property
    def load(self) -> Array:
        """Power, in percent of the limit."""
        return 100 * self.gpu("power_w") / self.power_limits

    @cached_property
    def working(self) -> Flags:
        """When most GPUs did real work: not while it started, saved a checkpoint or waited for one rank."""
        exchanges = middle(self.gpu("nvlink_tx_bytes_per_s")) > self.quiet
        computes = middle(self.load) >= self.limits.spin_power_pct
        return (middle(self.gpu("util_pct")) >= self.limits.idle_util_pct) & (exchanges | computes)

    def points(self, seconds: float) -> int:
        """How many of the last means span this time: 0 if it has not been watched so long without a gap."""
        begins = self.snapshot.taken_at - seconds
        last = max(MIN_POINTS, int(np.count_nonzero(self.times > begins)) + 1)
        if last > len(self.times):
            return 0
        gaps = np.diff(self.times[-last:], append=self.snapshot.taken_at)
        return last if gaps.max() <= 3 * COARSE_S else 0

    def too_short(self, seconds: float) -> Verdict:
        seen = f"has watched it for {span(self.age_of(len(self.times)))}" if len(self.times) else "has none"
        return Verdict("not_checked", f"it takes {span(seconds)} of unbroken history, and gpuctl {seen}")

    def age_of(self, points: int) -> float:
        return self.snapshot.taken_at - float(self.times[-points])

    def sees_most(self, values: Frame | Array) -> bool:
        return bool((np.count_nonzero(~np.isnan(values), axis=-1) * 2 >= len(self.seats)).all())


def trailing(flags: Flags) -> int:
    """How many of the last lines are true throughout."""
    failed = np.nonzero(~flags)[0]
    return len(flags) - 1 - int(failed.max(initial=-1))
