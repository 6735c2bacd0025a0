"""Every rule, by how often it has to run."""

from gpuctl.findings.crowds import fold_alike
from gpuctl.findings.hardware import hardware_findings
from gpuctl.findings.ports import port_findings
from gpuctl.findings.reach import reach_findings, silent_findings
from gpuctl.findings.scheduler import completing_findings, source_findings
from gpuctl.findings.service import service_findings
from gpuctl.findings.sight import sight_findings
from gpuctl.findings.slowdown import slowdown_findings
from gpuctl.findings.thresholds import Thresholds
from gpuctl.model.finding import Finding
from gpuctl.model.history import History
from gpuctl.model.node import Node
from gpuctl.model.snapshot import Snapshot

PEER_RULES = (reach_findings, service_findings, sight_findings, port_findings)
CLOCK_RULES = (silent_findings, completing_findings, source_findings)


def judge_node(node: Node, now: float, thresholds: Thresholds) -> list[Finding]:
    """What one node shows by itself. Run it when the node changes, and now and then, as Xids age out."""
    return hardware_findings(node, now, thresholds)


def judge_peers(snapshot: Snapshot, thresholds: Thresholds) -> list[Finding]:
    """What takes all the nodes to tell. The answer holds until one of them changes."""
    return fold_alike((finding for rule in PEER_RULES for finding in rule(snapshot, thresholds)), thresholds)


def judge_fleet(snapshot: Snapshot, history: History, thresholds: Thresholds) -> list[Finding]:
    """What depends on the readings or on the clock. Run it every beat."""
    findings = [finding for rule in CLOCK_RULES for finding in rule(snapshot, thresholds)]
    return fold_alike([*findings, *slowdown_findings(snapshot, history, thresholds)], thresholds)
