from gpuctl.findings import rules
from gpuctl.findings.thresholds import Thresholds
from tests.findings.scenes import busy, xid
from tests.fleet import NOW


def test_a_rule_that_breaks_is_a_blind_spot_and_costs_no_other_finding(monkeypatch):
    def brittle(node, now, thresholds):
        yield node.report.gpus[99]

    monkeypatch.setattr(rules, "NODE_RULES", (brittle, *rules.NODE_RULES))
    broken, lost = rules.judge_node(busy(xid(79)), NOW, Thresholds())
    assert (broken.rule, broken.blind, broken.nodes) == ("rule-failed", True, ("gpu-a01",))
    assert broken.evidence[0].startswith("brittle: IndexError")
    assert lost.rule == "gpu-lost"
