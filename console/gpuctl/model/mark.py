"""An engineer's word on a finding: that it is in hand, or that it is to be silent for a while."""

from typing import Literal

from msgspec import Struct

from gpuctl.model.finding import REMEDY_ORDER, SEVERITY_ORDER, Finding, Remedy, Severity

MarkKind = Literal["acknowledged", "silenced"]


class Mark(Struct, frozen=True, kw_only=True):
    kind: MarkKind
    cluster: str | None
    by: str
    at: float
    until: float
    comment: str | None
    # The finding as it was then.
    finding: str
    rule: str
    title: str
    severity: Severity
    remedy: Remedy
    extent: frozenset[str]

    def is_about(self, finding: Finding) -> bool:
        """Folding changes an id, and so does dialling fewer nodes, but neither changes the title."""
        alike = (finding.rule, finding.title) == (self.rule, self.title)
        return finding.id == self.finding or (alike and not self.extent.isdisjoint(extent(finding)))

    def covers(self, finding: Finding) -> bool:
        """Not once it has got worse in any way, or has spread."""
        return (
            self.is_about(finding)
            and finding.rule == self.rule
            and SEVERITY_ORDER[finding.quieted or finding.severity] >= SEVERITY_ORDER[self.severity]
            and REMEDY_ORDER[finding.remedy] <= REMEDY_ORDER[self.remedy]
            and extent(finding) | _harm(finding) <= self.extent
        )


def extent(finding: Finding) -> frozenset[str]:
    return frozenset(
        (
            *finding.nodes,
            *(f"{gpu.node} {gpu.pci}" for gpu in finding.gpus),
            *(f"{port.node} {port.device}/{port.port}" for port in finding.ports),
        )
    )


def _harm(finding: Finding) -> set[str]:
    """Jobs come and go under a mere warning."""
    jobs = finding.jobs if finding.severity == "critical" else ()
    return {*(f"Xid {xid}" for xid in finding.xids), *(f"job {job}" for job in jobs)}


def mark_for(
    finding: Finding, kind: MarkKind, *, cluster: str | None, by: str, at: float, until: float, comment: str
) -> Mark:
    return Mark(
        kind=kind, cluster=cluster, by=by, at=at, until=until, comment=comment.strip() or None,
        finding=finding.id, rule=finding.rule, title=finding.title, remedy=finding.remedy,
        severity=finding.quieted or finding.severity,
        extent=extent(finding) | _harm(finding),
    )  # fmt: skip
