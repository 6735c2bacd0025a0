"""Gives findings a start and an end. One that is cured closes at once, and reopens if it soon comes back."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from gpuctl.findings.kinship import Strand, family, strands
from gpuctl.findings.thresholds import Thresholds
from gpuctl.model.finding import Finding
from gpuctl.model.mark import Mark
from gpuctl.model.snapshot import Snapshot

MAX_ENDED = 200
OUT_OF_SIGHT = "It went out of sight, and is not known to be cured"


class Incidents:
    def __init__(self, thresholds: Thresholds) -> None:
        self._thresholds = thresholds
        self._open: dict[str, Finding] = {}
        self._ended: list[Finding] = []
        """The latest first."""
        self._dated: set[str] = set()

    @property
    def ended(self) -> tuple[Finding, ...]:
        """Their ids differ from that of a later incident in the same place."""
        return tuple(replace(one, id=f"{one.id}@{one.ended_at:.0f}") for one in self._ended)

    def is_dated(self, finding: Finding) -> bool:
        """Its rule knows when it began."""
        return finding.id in self._dated

    def update(self, found: Sequence[Finding], snapshot: Snapshot) -> list[Finding]:
        now, before = snapshot.taken_at, self._open
        self._dated = {finding.id for finding in found if finding.since}
        ids = {finding.id for finding in found}
        gone = [finding for finding in before.values() if finding.id not in ids]
        kin = _by_strand(before.values()) if ids - before.keys() else {}
        self._open = {
            one.id: _continued(one, before.get(one.id) or self._forerunner(one, kin, now), snapshot)
            for one in found
        }
        # One that was folded into another, or taken out of it, has not ended.
        going_on = _by_strand(found).keys() if gone else set[Strand]()
        ended = [_ended(one, snapshot) for one in gone if going_on.isdisjoint(strands(one))]
        recent = (one for one in self._ended if now - (one.ended_at or 0) < self._thresholds.ended_s)
        self._ended = [*ended, *recent][:MAX_ENDED]
        return list(self._open.values())

    def _forerunner(self, finding: Finding, kin: dict[Strand, Finding], now: float) -> Finding | None:
        if relatives := [kin[strand] for strand in strands(finding) if strand in kin]:
            return min(relatives, key=lambda one: one.since or now)
        for last in self._ended:
            if now - (last.ended_at or 0) > self._thresholds.reopen_s:
                break
            if (last.id, family(last)) == (finding.id, family(finding)):
                self._ended.remove(last)
                return replace(last, returns=last.returns + (OUT_OF_SIGHT not in last.evidence))
        return None

    def marked(self, finding: Finding, marks: Iterable[Mark], now: float) -> Finding:
        """A silence holds until its time; an acknowledgement only for the incident that it was given for."""
        for mark in sorted((one for one in marks if one.covers(finding)), key=lambda one: one.until):
            if mark.until <= now:
                continue
            comment = mark.comment or finding.comment
            if mark.kind == "silenced":
                finding = replace(finding, silenced_by=mark.by, silence_ends_at=mark.until, comment=comment)
            elif not self._is_later(finding, mark):
                finding = replace(finding, acknowledged_by=mark.by, comment=comment)
        return finding

    def _is_later(self, finding: Finding, mark: Mark) -> bool:
        if self.is_dated(finding) and (finding.since or 0) > mark.at:
            return True
        return any(one.id == finding.id and (one.ended_at or 0) > mark.at for one in self._ended)


def _by_strand(findings: Iterable[Finding]) -> dict[Strand, Finding]:
    return {strand: finding for finding in findings for strand in strands(finding)}


def _continued(finding: Finding, before: Finding | None, snapshot: Snapshot) -> Finding:
    """A finding keeps its start, and the jobs that failed while it had them: it may have killed them."""
    if before is None:
        return replace(finding, since=finding.since or snapshot.taken_at)
    since = finding.since or before.since
    if before.returns and since and before.since:
        since = min(since, before.since)
    failed = (
        job
        for job in (before.jobs if len(finding.nodes) >= len(before.nodes) or before.id == finding.id else ())
        if job not in finding.jobs and job in snapshot.jobs and snapshot.jobs[job].state == "failed"
    )
    return replace(finding, since=since, jobs=(*finding.jobs, *failed), returns=before.returns)


def _ended(finding: Finding, snapshot: Snapshot) -> Finding:
    nodes = (snapshot.nodes.get(name) for name in finding.nodes)
    needs_sight = not finding.rule.startswith("node-") and not finding.blind
    unseen = needs_sight and any(
        node is None or node.reach in ("stale", "unreachable") or node.report.nvml.status == "paused"
        for node in nodes
    )
    return replace(finding, ended_at=snapshot.taken_at, evidence=(OUT_OF_SIGHT,) * unseen + finding.evidence)
