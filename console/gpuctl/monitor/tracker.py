"""Opens and closes findings: runs the rules where something changed, and remembers when each began."""

from collections.abc import Iterable

from msgspec.structs import replace

from gpuctl.findings.rules import judge_fleet, judge_node
from gpuctl.findings.thresholds import Thresholds
from gpuctl.model.finding import SEVERITY_ORDER, Finding
from gpuctl.model.history import History
from gpuctl.model.node import Node
from gpuctl.model.snapshot import Snapshot
from gpuctl.model.text import natural_key

REJUDGE_S = 30.0  # Some findings age out with nothing else changing.


class Tracker:
    def __init__(self, thresholds: Thresholds) -> None:
        self._thresholds = thresholds
        self._verdicts: dict[str, tuple[Node, float, list[Finding]]] = {}
        self._since: dict[str, float] = {}

    def findings(self, snapshot: Snapshot, history: History) -> tuple[Finding, ...]:
        now = snapshot.taken_at
        self._verdicts = {name: self._verdict(node, now) for name, node in snapshot.nodes.items()}
        found = [finding for _, _, findings in self._verdicts.values() for finding in findings]
        found += judge_fleet(snapshot, history, self._thresholds)
        self._since = {finding.id: self._since.get(finding.id, now) for finding in found}
        dated = (
            replace(finding, since=self._since[finding.id]) if finding.since is None else finding
            for finding in found
        )
        return _worst_first(dated, snapshot)

    def _verdict(self, node: Node, now: float) -> tuple[Node, float, list[Finding]]:
        last = self._verdicts.get(node.name)
        # Each node has its own turn in the period, so that they are not all judged on one beat.
        turn = (now + node.rows.host) // REJUDGE_S
        if last and last[0] is node and last[1] == turn:
            return last
        return node, turn, judge_node(node, now, self._thresholds)


def _worst_first(findings: Iterable[Finding], snapshot: Snapshot) -> tuple[Finding, ...]:
    def rank(finding: Finding) -> tuple[int, int, tuple[str | int, ...], str]:
        held_up = sum(snapshot.jobs[job].gpus_total or 0 for job in finding.jobs if job in snapshot.jobs)
        return SEVERITY_ORDER[finding.severity], -held_up, natural_key("".join(finding.nodes[:1])), finding.id

    return tuple(sorted(findings, key=rank))
