"""Faults of one node's disks, memory, processors and fans."""

from collections.abc import Iterator

from gpuctl.findings.room.events import events_since, quoted
from gpuctl.findings.scheduler import standing, switched_off
from gpuctl.findings.thresholds import Thresholds
from gpuctl.findings.wording import after_drain, dated, sentence, shortened, titled
from gpuctl.model.finding import Finding, Severity
from gpuctl.model.node import Node
from gpuctl.model.text import counted

_WORKING = (None, "live", "running")


def host_findings(node: Node, now: float, thresholds: Thresholds) -> list[Finding]:
    if node.reach != "ok" and switched_off(node):
        return []
    rules = (_disks, _hot_disks, _memory, _fans)
    return [dated(finding, node) for rule in rules for finding in rule(node, now, thresholds)]


def _fault(
    node: Node,
    rule: str,
    severity: Severity,
    title: str,
    advice: str,
    evidence: list[str],
    since: float | None = None,
) -> Finding:
    mild = severity == "info"
    return Finding(
        id=f"{rule}:{node.name}",
        since=since,
        rule=rule,
        severity=severity,
        title=titled(title),
        remedy="watch" if mild else "inspect",
        next_step=sentence(advice) if mild else after_drain(node, rule, advice),
        nodes=(node.name,),
        jobs=() if mild else node.jobs,
        evidence=shortened([*evidence, *standing(node)]),
    )


def _disks(node: Node, now: float, thresholds: Thresholds) -> Iterator[Finding]:
    gone = [disk for disk in node.report.storage.disks if disk.state not in _WORKING]
    errors = events_since(node, "disk_error", now - thresholds.disk_error_s)
    if gone or errors:
        yield _fault(
            node,
            "disk-failing",
            "critical" if gone else "warning",
            f"disk {gone[0].name} is {gone[0].state}" if gone else f"disk {errors[0].subject} has I/O errors",
            "read the drive's SMART log and have it replaced if it is at fault",
            [*(f"{disk.name} is in state {disk.state}" for disk in gone), *map(quoted, errors)],
            min((error.at for error in errors), default=None),
        )


def _hot_disks(node: Node, now: float, thresholds: Thresholds) -> Iterator[Finding]:
    hot = [
        disk
        for disk in node.report.storage.disks
        if disk.temp_c is not None and disk.temp_limit_c is not None and disk.temp_c >= disk.temp_limit_c
    ]
    if hot:
        title = f"disk {hot[0].name} is too hot" if len(hot) == 1 else f"{len(hot)} disks are too hot"
        lines = [f"{disk.name} is at {disk.temp_c} °C, and warns at {disk.temp_limit_c} °C" for disk in hot]
        yield _fault(node, "disk-hot", "warning", title, "check the air flow over its drive bays", lines)


def _memory(node: Node, now: float, thresholds: Thresholds) -> Iterator[Finding]:
    """A memory error is often a machine check too, so they are one finding."""
    counts = node.report.chassis.memory_errors
    checks = [
        event
        for event in node.report.kernel.host_events
        if event.kind == "machine_check" and (event.fatal or now - event.last_at <= thresholds.host_event_s)
    ]
    severity: Severity = "critical"
    advice = f"have {(counts and counts.worst_module) or 'the module that the BMC names'} replaced"
    if counts and counts.uncorrected:
        title = "host memory has uncorrected errors"
    elif any(check.fatal for check in checks):
        title, advice = "uncorrected machine check", "read the BMC's event log, and reboot the node"
    elif counts and counts.corrected >= thresholds.corrected_errors:
        title, severity = "host memory has many corrected errors", "warning"
    elif checks:
        title, severity = "corrected machine check", "info"
        advice = "leave the node in service; read the BMC's event log if this comes back"
    else:
        return
    lines = list(map(quoted, checks))
    if counts and (counts.corrected or counts.uncorrected):
        where = f", most in {counts.worst_module}" if counts.worst_module else ""
        lines.insert(
            0, f"EDAC counts {counts.uncorrected:,} uncorrected and {counts.corrected:,} corrected{where}"
        )
    yield _fault(
        node, "host-error", severity, title, advice, lines, min((c.at for c in checks), default=None)
    )


def _fans(node: Node, now: float, thresholds: Thresholds) -> Iterator[Finding]:
    if failed := [fan for fan in node.report.chassis.fans if fan.failed]:
        lines = [f"{fan.name}: {'no reading' if fan.rpm is None else f'{fan.rpm:,} rpm'}" for fan in failed]
        title = f"{counted(len(failed), 'fan has', 'fans have')} failed"
        yield _fault(node, "fan-failed", "warning", title, "have the fan replaced", lines)
