"""Runs the rules where something changed, and ranks what they find."""

from collections.abc import Iterable, Sequence

from gpuctl.findings.crowds import fold_alike
from gpuctl.findings.echoes import without_echoes
from gpuctl.findings.guard import guarded
from gpuctl.findings.jobs.causes import with_causes
from gpuctl.findings.jobs.turns import JobTurns
from gpuctl.findings.maintenance import quieted
from gpuctl.findings.relapses import with_relapses
from gpuctl.findings.rules import judge_fleet, judge_node, judge_peers
from gpuctl.findings.thresholds import Thresholds
from gpuctl.model.finding import SEVERITY_ORDER, Finding
from gpuctl.model.history import History
from gpuctl.model.mark import Mark
from gpuctl.model.node import Node
from gpuctl.model.snapshot import Snapshot
from gpuctl.model.text import natural_key
from gpuctl.monitor.incidents import Incidents

REJUDGE_S = 30.0  # Some findings age out with nothing else changing.


class Tracker:
    def __init__(self, thresholds: Thresholds) -> None:
        self._thresholds = thresholds
        self._verdicts: dict[str, tuple[Node, float, list[Finding]]] = {}
        self._judged: list[Finding] = []
        self._judged_at = 0.0
        self._jobs = JobTurns(thresholds)
        self.incidents = Incidents(thresholds)

    def findings(
        self, snapshot: Snapshot, history: History, marks: Sequence[Mark] = ()
    ) -> tuple[Finding, ...]:
        now, before = snapshot.taken_at, self._verdicts
        self._verdicts = {name: self._verdict(node, now) for name, node in snapshot.nodes.items()}
        differs = (
            name not in before or node is not before[name][0] or findings != before[name][2]
            for name, (node, _, findings) in self._verdicts.items()
        )
        if len(before) != len(self._verdicts) or abs(now - self._judged_at) > REJUDGE_S or any(differs):
            self._judged_at = now
            alone = [finding for _, _, findings in self._verdicts.values() for finding in findings]
            self._judged = [*fold_alike(alone, self._thresholds), *judge_peers(snapshot, self._thresholds)]
        found = [*self._judged, *judge_fleet(snapshot, history, self._thresholds)]
        found = with_causes([*found, *guarded(self._jobs.findings, snapshot, history)])
        found = list(with_relapses(without_echoes(found), snapshot, self._thresholds))
        open_ = (quieted(finding, snapshot) for finding in self.incidents.update(found, snapshot))
        return _worst_first((self.incidents.marked(finding, marks, now) for finding in open_), snapshot)

    def _verdict(self, node: Node, now: float) -> tuple[Node, float, list[Finding]]:
        last = self._verdicts.get(node.name)
        # Each node has its own turn in the period, so that they are not all judged on one beat.
        turn = (now + node.rows.host) // REJUDGE_S
        if last and last[0] is node and last[1] == turn:
            return last
        return node, turn, judge_node(node, now, self._thresholds)


def _worst_first(findings: Iterable[Finding], snapshot: Snapshot) -> tuple[Finding, ...]:
    def rank(finding: Finding) -> tuple[int, bool, int, tuple[str | int, ...], str]:
        held_up = sum(snapshot.jobs[job].gpus_total or 0 for job in finding.jobs if job in snapshot.jobs)
        first = natural_key("".join(finding.nodes[:1]))
        return SEVERITY_ORDER[finding.severity], bool(finding.silenced_by), -held_up, first, finding.id

    return tuple(sorted(findings, key=rank))
