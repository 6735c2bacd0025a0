"""The table of findings."""

from gpuctl.model.finding import Finding
from gpuctl.model.snapshot import Snapshot
from gpuctl.views import look, trouble, units
from gpuctl.views.listing import FILTER_ONLY, Column, Listing


def _style(_: Snapshot, finding: Finding) -> str:
    return look.FAINT if finding.silenced_by or finding.ended_at else look.SEVERITY_STYLE[finding.severity]


def _age_s(snapshot: Snapshot, finding: Finding) -> float | None:
    return None if finding.since is None else max(0.0, snapshot.taken_at - finding.since)


FINDINGS = Listing[Finding](
    "findings",
    (
        Column("severity", "SEVERITY", lambda _, finding: finding.severity, 8, style=_style),
        Column("where", "WHERE", lambda _, finding: trouble.place(finding), 14, grows=True),
        Column("title", "WHAT", lambda _, finding: trouble.tagged(finding), 26, grows=True),
        Column("age_s", "AGE", _age_s, 5, "span", units.span, priority=2),
        Column(
            "hurts", "HURTS", lambda s, finding: trouble.hurt(s, finding.jobs), 14, priority=1, grows=True
        ),
        Column("remedy", "REMEDY", lambda _, finding: finding.remedy, 10),
        Column("rule", "RULE", lambda _, finding: finding.rule, 18, priority=4),
        Column("next_step", "NEXT STEP", lambda _, finding: finding.next_step, 30, priority=FILTER_ONLY),
        Column("node", "NODES", lambda _, finding: finding.nodes, 12, "hosts", priority=FILTER_ONLY),
        Column("job", "JOBS", lambda _, finding: finding.jobs, 8, priority=FILTER_ONLY),
        Column("user", "USERS", lambda s, finding: trouble.owners(s, finding.jobs), 8, priority=FILTER_ONLY),
        Column("xid", "XIDS", lambda _, finding: tuple(map(str, finding.xids)), 8, priority=FILTER_ONLY),
    ),
    rows=lambda snapshot: snapshot.findings,
    key=lambda finding: finding.id,
    nodes=lambda finding: finding.nodes,
)
