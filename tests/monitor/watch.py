"""A tracker that is shown one made-up moment after another."""

import dataclasses

from gpuctl.config.settings import Settings
from gpuctl.findings.catalogue import RULES
from gpuctl.findings.thresholds import Thresholds
from gpuctl.model.history import History
from gpuctl.monitor.tracker import Tracker
from gpuctl.views.why.marks import marks_on
from tests import fleet
from tests.findings.scenes import cut_off


class Watch:
    def __init__(self, **limits):
        self.tracker = Tracker(Thresholds(**limits))
        self.now = fleet.NOW
        self.marks = []

    def see(self, *nodes, after=2, **fields):
        self.now += after
        snapshot = fleet.snapshot(*nodes, taken_at=self.now, **fields)
        findings = self.tracker.findings(snapshot, History(), self.marks)
        assert {one.rule for one in findings} <= RULES.keys()
        self.snapshot = dataclasses.replace(snapshot, findings=findings, ended=self.tracker.incidents.ended)
        return self.snapshot

    def mark(self, *, silence_s=None):
        until = silence_s and self.now + silence_s
        self.marks += marks_on(self.snapshot.findings, Settings(), self.now, until, "ticket 7")


def seen(*nodes, **fields):
    return Watch().see(*nodes, **fields)


def placed(name, switch=None, rack=None, *, dead=False, **told):
    scheduled = fleet.scheduled(name, switch=switch, rack=rack, **told)
    return cut_off(name=name, scheduled=scheduled) if dead else fleet.node(name, scheduled=scheduled)


def row(dead, size=8, prefix="a", switch="leaf1", rack=None, **told):
    """Its first `dead` nodes are, and only they are `told` anything of."""
    return [
        placed(f"{prefix}{at}", switch, rack, dead=at < dead, **(told if at < dead else {}))
        for at in range(size)
    ]
