"""The recovery action that the driver itself asks for, read live or from Xid 154."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gpuctl.findings.sign import Sign, gpu_name, jobs_on
from gpuctl.model.finding import Remedy, Severity
from gpuctl.model.gpu import RecoveryAction
from gpuctl.model.node import Node


class Recovery(NamedTuple):
    number: int | None
    """As NVML and Xid 154 give it."""
    asks_for: str
    severity: Severity
    remedy: Remedy
    advice: str | None = None


RECOVERIES: dict[RecoveryAction, Recovery] = {
    "reset": Recovery(1, "a reset", "critical", "reset"),
    "reboot": Recovery(2, "a reboot", "critical", "reboot"),
    "drain_p2p": Recovery(
        3,
        "peer traffic to stop",
        "warning",
        "drain",
        "stop its NVLink jobs and see what the driver asks next",
    ),
    "drain_and_reset": Recovery(4, "a reset once idle", "warning", "reset"),
    "recover_imex": Recovery(
        5, "IMEX recovery", "critical", "restart", "recover the IMEX domain that the node belongs to"
    ),
    "bus_reset": Recovery(6, "a bus reset", "critical", "reset", "try a reset, and after that a reboot"),
    "system_reboot": Recovery(7, "a system reboot", "critical", "reboot"),
    "other": Recovery(
        None, "an unknown recovery", "warning", "drain", "read GPU Recovery Action in `nvidia-smi -q`"
    ),
}

_BY_NUMBER = {recovery.number: action for action, recovery in RECOVERIES.items()}
_CHANGE = re.compile(r"recovery action changed from .* to 0x([0-9a-f]{1,8})\b")


def logged_action(text: str) -> RecoveryAction | None:
    """What an Xid 154 line says that the action has become."""
    if not (match := _CHANGE.search(text)):
        return None
    number = int(match[1], 16)
    return _BY_NUMBER.get(number, "other") if number else "none"


def recovery_sign(node: Node, pci: str | None, action: RecoveryAction | None) -> Sign | None:
    if pci is None or action is None or action == "none":
        return None
    recovery = RECOVERIES[action]
    return Sign(
        rule="recovery-action",
        severity=recovery.severity,
        title=f"the driver asks for {recovery.asks_for}",
        remedy=recovery.remedy,
        advice=recovery.advice,
        evidence=f"{gpu_name(node, pci)}: the driver asks for {recovery.asks_for}",
        pci=pci,
        jobs=jobs_on(node, pci),
        spread="reboot" if recovery.remedy == "reboot" else None,
        fallout=True,
        secondary=True,
    )


def recovery_signs(node: Node) -> Iterator[Sign]:
    for gpu in node.report.gpus:
        if sign := recovery_sign(node, gpu.pci, gpu.recovery_action):
            yield sign
