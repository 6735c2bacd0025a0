"""Picks out the critical findings that somebody should be told of, once for each incident."""

from gpuctl.findings.kinship import SHARED_CAUSES, Strand, strands
from gpuctl.findings.thresholds import Thresholds
from gpuctl.model.finding import Finding
from gpuctl.model.snapshot import Snapshot

WARM_UP_S = 12.0  # From a node's first answer until its slow checks, such as those of mounts, are in.


class News:
    """What was there at the start is no news, and nodes come into sight one by one."""

    def __init__(self, delay_s: float = 0) -> None:
        """A finding has to stand for `delay_s`, in which the parts of a large incident come together."""
        self._delay_s = delay_s
        self._started_at: float | None = None
        self._awaited: list[str] = []
        self._warm_at: dict[str, float] = {}
        self._told: dict[Strand, float] = {}
        """With when each was last seen."""
        self._waiting: dict[str, float] = {}

    def of(self, snapshot: Snapshot) -> list[Finding]:
        now = snapshot.taken_at
        self._warm_up(snapshot)
        reopen_s = Thresholds(**snapshot.thresholds).reopen_s
        self._told = {strand: at for strand, at in self._told.items() if now - at <= reopen_s}
        news, waiting = [], {}
        for finding in snapshot.findings:
            parts = strands(finding)
            # One cause is told once, however far it spreads. In a mere crowd, each new node is news.
            own: set[Strand] = {(finding.id,)} if finding.rule in SHARED_CAUSES else parts
            if own <= self._told.keys():
                pass
            elif finding.severity != "critical" or finding.silenced_by or finding.acknowledged_by:
                continue
            elif not self._was_there(finding, now):
                since = self._waiting.get(finding.id, now)
                if now - since < self._delay_s:
                    waiting[finding.id] = since
                    continue
                news.append(finding)
            self._told.update(dict.fromkeys(own | parts, now))
        self._waiting = waiting
        return news

    def _warm_up(self, snapshot: Snapshot) -> None:
        now = snapshot.taken_at
        if self._started_at is None and snapshot.nodes:
            self._started_at, self._awaited = now, list(snapshot.nodes)
        self._warm_at.update(dict.fromkeys(self._awaited, now + WARM_UP_S))
        self._awaited = [
            name
            for name in self._awaited
            if (node := snapshot.nodes.get(name)) and node.reach == "unprobed" and not node.report.failure
            if node.report.link != "idle" or now == self._started_at
        ]

    def _was_there(self, finding: Finding, now: float) -> bool:
        if self._started_at is None or now < self._started_at + WARM_UP_S:
            return True
        return any(now < self._warm_at.get(name, 0) for name in finding.nodes)
