"""Findings that only repeat another: they become a line of its evidence."""

from msgspec.structs import replace

from gpuctl.findings.kinship import family
from gpuctl.findings.wording import shortened
from gpuctl.model.finding import Finding


def without_echoes(findings: list[Finding]) -> list[Finding]:
    causes = [one for one in findings if one.severity == "critical" and not one.blind]
    by_node: dict[str, list[Finding]] = {}
    for cause in causes:
        for name in cause.nodes:
            by_node.setdefault(name, []).append(cause)
    kept: list[Finding] = []
    heard: dict[str, list[str]] = {}
    for finding in findings:
        near = by_node.get(finding.nodes[0], ()) if finding.nodes else ()
        if source := next((cause for cause in near if _explains(cause, finding)), None):
            heard.setdefault(source.id, []).extend(finding.evidence[:1])
        else:
            kept.append(finding)
    return [
        replace(one, evidence=shortened([*one.evidence, *heard[one.id]])) if one.id in heard else one
        for one in kept
    ]


def _explains(cause: Finding, finding: Finding) -> bool:
    if finding.rule == "node-drained":
        explained = family(cause) != "down"
    else:
        explained = cause.rule == "outage" and finding.rule in ("node-silent", "stuck-completing")
    return explained and set(finding.nodes) <= set(cause.nodes)
