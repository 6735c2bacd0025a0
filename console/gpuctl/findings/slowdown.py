"""GPUs whose hardware has cut their clocks, which halves their speed or worse."""

from collections.abc import Iterator

import numpy as np

from gpuctl.findings.sign import gpu_name
from gpuctl.findings.thresholds import Thresholds
from gpuctl.findings.wording import after_drain, shortened
from gpuctl.model.finding import Finding, GpuRef
from gpuctl.model.gpu import HARDWARE_SLOWDOWN, clock_reason_names
from gpuctl.model.history import History
from gpuctl.model.node import Node
from gpuctl.model.readings import GPU
from gpuctl.model.snapshot import Gpu, Snapshot

_LOWEST_BIT = HARDWARE_SLOWDOWN & -HARDWARE_SLOWDOWN
_CAUSES = {
    "power_brake": ("slowed by the power brake", "check its power supplies and their feed"),
    "hw_thermal": ("slowed by overheating", "check its cooling and the air at its inlet"),
    "hw_slowdown": ("slowed by its hardware", "check its cooling and power supplies"),
}


def slowdown_findings(snapshot: Snapshot, history: History, thresholds: Thresholds) -> Iterator[Finding]:
    slowed = _slowed_rows(snapshot, history, thresholds.slowdown_hold_beats)
    if not slowed:
        return
    rows = slowed.keys()
    for node in snapshot.nodes.values():
        if not rows.isdisjoint(node.rows.gpus):
            gpus = [snapshot.gpu(node, place) for place, row in enumerate(node.rows.gpus) if row in slowed]
            yield _finding(node, gpus, slowed)


def _slowed_rows(snapshot: Snapshot, history: History, hold: int) -> dict[int, int]:
    """By row, the slowdown bits that were confirmed within the last `hold` beats.

    The driver also sets a bit for an instant while it changes clocks. So a beat counts only if one of the
    two before it was slowed too, or if there is no reading before it to go by.
    """
    live = snapshot.arrays.live_gpus
    present = snapshot.arrays.gpu[:, GPU.column["clock_reasons"]]
    past = history.gpu.beats("clock_reasons", snapshot.taken_at)
    beats = [*past[-(hold + 1) :], present.astype(np.float32)]
    suspect = np.zeros(len(live), dtype=bool)
    for beat in beats[-hold:]:
        suspect[: len(beat)] |= beat >= _LOWEST_BIT
    rows = np.flatnonzero(suspect & live)

    masks = np.full((hold + 2, len(rows)), np.nan)
    for line, beat in zip(masks[::-1], beats[::-1], strict=False):
        known = rows < len(beat)
        line[known] = beat[rows[known]]
    bits = np.nan_to_num(masks).astype(np.int64) & HARDWARE_SLOWDOWN
    confirmed = (bits[1:-1] > 0) | (bits[:-2] > 0) | np.isnan(masks[1:-1])
    held = np.bitwise_or.reduce(bits[2:] * confirmed, axis=0)
    return dict(zip(rows[held > 0].tolist(), held[held > 0].tolist(), strict=True))


def _finding(node: Node, gpus: list[Gpu], slowed: dict[int, int]) -> Finding:
    reasons = {name for gpu in gpus for name in clock_reason_names(slowed[gpu.row])}
    title, advice = next(words for reason, words in _CAUSES.items() if reason in reasons)
    return Finding(
        id=f"hw-slowdown:{node.name}",
        rule="hw-slowdown",
        severity="warning",
        title=title,
        remedy="drain",
        next_step=after_drain(node, "hw-slowdown", advice),
        nodes=(node.name,),
        gpus=tuple(GpuRef(node.name, gpu.state.index, gpu.state.pci, gpu.state.uuid) for gpu in gpus),
        jobs=tuple(dict.fromkeys(job for gpu in gpus for job in gpu.jobs)),
        evidence=shortened([_evidence(gpu, slowed[gpu.row]) for gpu in gpus]),
    )


def _evidence(gpu: Gpu, bits: int) -> str:
    clock, top, heat = gpu.readings.sm_clock_mhz, gpu.state.sm_clock_max_mhz, gpu.readings.temp_c
    line = f"{gpu_name(gpu.node, gpu.state.pci)}: {', '.join(clock_reason_names(bits))}"
    if not int(gpu.readings.clock_reasons or 0) & HARDWARE_SLOWDOWN:
        line += " a moment ago"
    if clock is not None:
        line += f"; now {clock:,.0f} MHz" + (f" of {top:,}" if top else "")
    return line if heat is None else f"{line}; {heat:.0f} °C"
