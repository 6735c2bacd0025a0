"""The form that the fabric's findings about one node share."""

from collections.abc import Sequence

from gpuctl.findings.scheduler import standing
from gpuctl.findings.wording import after_drain, dated, sentence, shortened, titled
from gpuctl.model.finding import Finding, GpuRef, PortRef, Remedy, Severity
from gpuctl.model.gpu import GpuState
from gpuctl.model.node import Node
from gpuctl.model.port import PortState


def node_finding(
    node: Node,
    rule: str,
    severity: Severity,
    title: str,
    advice: str,
    evidence: Sequence[str],
    *,
    remedy: Remedy = "inspect",
    gpus: Sequence[GpuState] = (),
    ports: Sequence[PortState] = (),
) -> Finding:
    """It hurts the jobs on its GPUs, or else all on the node. `info` hurts none, and asks for no drain."""
    jobs = [job for gpu in gpus for job in node.gpu_jobs.get(gpu.pci, ())] if gpus else node.jobs
    calm = severity == "info"
    finding = Finding(
        id=f"{rule}:{node.name}",
        rule=rule,
        severity=severity,
        title=titled(title),
        remedy="watch" if calm else remedy,
        next_step=sentence(advice) if calm else after_drain(node, rule, advice),
        nodes=(node.name,),
        gpus=tuple(GpuRef(node.name, gpu.index, gpu.pci, gpu.uuid) for gpu in gpus),
        ports=tuple(PortRef(node.name, port.device, port.port) for port in ports),
        jobs=() if calm else tuple(dict.fromkeys(jobs)),
        evidence=shortened([*evidence, *standing(node)]),
    )
    return dated(finding, node)
