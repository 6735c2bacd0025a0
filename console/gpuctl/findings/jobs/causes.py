"""Joins a hang or a straggler to the fault that explains it, so that one incident stays one finding."""

from collections.abc import Iterable

from msgspec.structs import replace

from gpuctl.findings.wording import shortened
from gpuctl.model.finding import SEVERITY_ORDER, Finding

_HALTS = frozenset({
    "gpu-lost", "nvml-hung", "xid", "xid-app", "sxid", "nvlink-down", "port-down", "port-flapping",
    "switch-fault", "pfc-storm", "mount-hung", "lustre-target", "node-unreachable", "node-down", "outage",
    "cloud-preempted", "remap-failed", "retired-pages", "sram-threshold", "recovery-action", "fabric-failed",
})  # fmt: skip
_THROTTLES = frozenset({"hw-slowdown", "rack-hot", "inlet-hot", "fan-failed"})
# By the title of a straggler.
_SLOWS = {
    "straggler: heat": _THROTTLES,
    "straggler: power brake": _THROTTLES,
    "straggler: hardware": _THROTTLES,
    "straggler: PCIe": frozenset({"pcie-degraded"}),
    "straggler: NVLink": frozenset({"nvlink-down", "xid"}),
    "straggler: NIC": frozenset({"port-degraded", "switch-fault"}),
    "straggler: storage": frozenset({"nfs-slow", "mount-hung", "disk-failing", "lustre-target"}),
}


def with_causes(findings: Iterable[Finding]) -> list[Finding]:
    """The fault keeps its name and remedy, and gains the job's evidence. Of equal ids the last stays."""
    kept = {finding.id: finding for finding in findings}
    effects = [one for one in kept.values() if one.rule in ("job-hang", "straggler")]
    for effect in effects:
        rules = _HALTS if effect.rule == "job-hang" else _SLOWS.get(effect.title, frozenset())
        causes = (one for one in kept.values() if one.rule in rules and _explains(one, effect))
        if cause := min(causes, key=lambda one: SEVERITY_ORDER[one.severity], default=None):
            del kept[effect.id]
            hung = [f"Job {effect.jobs[0]} hangs"] * (effect.rule == "job-hang")
            kept[cause.id] = replace(
                cause,
                severity=min(cause.severity, effect.severity, key=SEVERITY_ORDER.__getitem__),
                jobs=tuple(dict.fromkeys((*cause.jobs, *effect.jobs))),
                evidence=(*cause.evidence, *shortened([*hung, *effect.evidence])),
            )
    return list(kept.values())


def _explains(cause: Finding, effect: Finding) -> bool:
    """It must be where the odd ranks are. If none stands out, it must be grave and name the job."""
    if cause.blind or cause.severity == "info":
        return False
    if not effect.gpus:
        return cause.severity == "critical" and effect.jobs[0] in cause.jobs
    if cause.gpus and cause.rule not in _THROTTLES:
        return not {(gpu.node, gpu.pci) for gpu in cause.gpus}.isdisjoint(
            (g.node, g.pci) for g in effect.gpus
        )
    return not set(cause.nodes).isdisjoint(effect.nodes)
