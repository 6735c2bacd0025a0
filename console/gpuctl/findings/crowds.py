"""Folds the same finding on many nodes into one, so that it does not bury the rest."""

import zlib
from collections.abc import Iterable

from msgspec.structs import replace

from gpuctl.findings.fabric.rules import FOLDED
from gpuctl.findings.thresholds import Thresholds
from gpuctl.findings.wording import command, shortened
from gpuctl.model.finding import Finding, Severity

# A broken GPU is never folded away: each needs its own repair.
FOLDED_RULES = frozenset({
    "node-unreachable", "node-silent", "node-down", "node-drained", "node-invalid",
    "driver-mismatch", "no-driver", "xid-app", "hw-slowdown", "disk-full", "oom-kill", "memory-pressure",
    "inlet-hot", "rule-failed", *FOLDED,
})  # fmt: skip


def fold_alike(findings: Iterable[Finding], thresholds: Thresholds) -> list[Finding]:
    kept: list[Finding] = []
    crowds: dict[tuple[str, Severity, str, str], list[Finding]] = {}
    for finding in findings:
        if finding.rule in FOLDED_RULES and len(finding.nodes) == 1:
            likeness = (finding.rule, finding.severity, finding.title, _step_for(finding, ("NODE",)))
            crowds.setdefault(likeness, []).append(finding)
        else:
            kept.append(finding)
    for likeness, crowd in crowds.items():
        if len(crowd) < thresholds.fold_nodes:
            kept += crowd
        else:
            kept.append(_merged(f"{likeness[0]}:many:{zlib.crc32(ascii(likeness).encode()):08x}", crowd))
    return kept


def _merged(id: str, crowd: list[Finding]) -> Finding:
    nodes = tuple(dict.fromkeys(finding.nodes[0] for finding in crowd))
    return replace(
        crowd[0],
        id=id,
        since=min((finding.since for finding in crowd if finding.since is not None), default=None),
        next_step=_step_for(crowd[0], nodes),
        nodes=nodes,
        gpus=tuple(gpu for finding in crowd for gpu in finding.gpus),
        ports=tuple(port for finding in crowd for port in finding.ports),
        jobs=tuple(dict.fromkeys(job for finding in crowd for job in finding.jobs)),
        xids=tuple(sorted({xid for finding in crowd for xid in finding.xids})),
        evidence=shortened([f"{one.nodes[0]}: {line}" for one in crowd for line in one.evidence]),
    )


def _step_for(finding: Finding, nodes: tuple[str, ...]) -> str:
    """Its next step, with the commands in it aimed at other nodes."""
    step = finding.next_step
    for verb in ("drain", "resume", "repair", "reboot"):
        if f"gpuctl {verb}" in step:
            step = step.replace(command(verb, finding.nodes), command(verb, nodes))
    return step
