"""Tells when two findings are about the same trouble, though folding has changed their ids."""

from gpuctl.findings.crowds import FOLDED_RULES
from gpuctl.model.finding import Finding

Strand = tuple[str, ...]

SHARED_CAUSES = frozenset({"outage", "switch-fault", "rack-hot"})
"""These name one cause for many nodes. A mere crowd is many incidents that look alike."""

_FAMILIES = {
    **dict.fromkeys(("outage", "node-unreachable", "node-silent", "node-down"), "down"),
    **dict.fromkeys(("switch-fault", "port-down", "port-flapping", "port-degraded", "port-errors"), "port"),
    **dict.fromkeys(("rack-hot", "inlet-hot", "hw-slowdown"), "heat"),
}


def family(finding: Finding) -> str:
    return _FAMILIES.get(finding.rule, finding.rule)


def strands(finding: Finding) -> set[Strand]:
    """Its parts, which stay the same whether it is folded with others or not."""
    if finding.rule not in _FAMILIES and finding.rule not in FOLDED_RULES:
        return {(finding.id,)}
    kind = family(finding)
    ports: set[Strand] = {(kind, port.node, port.device, str(port.port)) for port in finding.ports}
    return ports or {(kind, name) for name in finding.nodes}
