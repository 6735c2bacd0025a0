"""What is wrong with one node's GPUs and driver."""

from gpuctl.findings.driver import driver_signs, fabric_signs
from gpuctl.findings.incidents import incidents
from gpuctl.findings.kernel_log import kernel_signs
from gpuctl.findings.memory import memory_signs
from gpuctl.findings.presence import presence_signs
from gpuctl.findings.recovery import recovery_signs
from gpuctl.findings.scheduler import switched_off
from gpuctl.findings.sign import Sign
from gpuctl.findings.thresholds import Thresholds
from gpuctl.findings.verdict import verdict
from gpuctl.model.finding import Finding
from gpuctl.model.node import Node

LIVE_SIGNS = (presence_signs, driver_signs, fabric_signs, memory_signs, recovery_signs)


def live_signs(node: Node) -> list[Sign]:
    return [sign for rule in LIVE_SIGNS for sign in rule(node)]


def node_signs(node: Node, now: float, thresholds: Thresholds) -> list[Sign]:
    return [*kernel_signs(node, now, thresholds), *live_signs(node)]


def hardware_findings(node: Node, now: float, thresholds: Thresholds) -> list[Finding]:
    if node.reach != "ok" and switched_off(node):
        return []  # The machine that last reported is gone.
    signs = node_signs(node, now, thresholds)
    return [verdict(node, incident) for incident in incidents(signs, thresholds.fallout_s)] if signs else []
