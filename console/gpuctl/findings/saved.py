"""Findings that only saved outputs give rise to."""

from collections.abc import Iterator, Sequence

from gpuctl.findings.room.events import quoted
from gpuctl.findings.thresholds import Thresholds
from gpuctl.findings.wording import after_drain, shortened, titled
from gpuctl.model.finding import Finding, Remedy
from gpuctl.model.joblog import LogReport, Suspect
from gpuctl.model.node import Node

_CURES: dict[Suspect, tuple[Remedy, str]] = {
    "gpu": ("inspect", "Get `nvidia-smi -q` and `dmesg -T` from that rank's node, and keep jobs off it."),
    "node": ("inspect", "Get `nvidia-smi -q` and `dmesg -T` from that node, and keep jobs off it."),
    "network": ("inspect", "Get `ibstat` and `dmesg -T` from the nodes at both ends."),
    "job": ("tell_owner", "Tell the job's owner; nothing in the log blames a node."),
    "unknown": ("inspect", "Get the whole log, and `dmesg -T` from the job's nodes."),
}


def log_finding(name: str, report: LogReport) -> Finding:
    first = report.first
    headline = first or report.errors[0]
    remedy, step = _CURES[headline.suspect]
    harmless = all(error.role == "warning" for error in report.errors)
    quotes = [f"{error.title} ({error.count:,}): {error.text}" for error in report.errors]
    return Finding(
        id=f"job-log:{name}",
        rule="job-log",
        severity="info" if harmless else "critical" if headline.suspect in ("gpu", "node") else "warning",
        title=titled(f"job log: {headline.title}"),
        remedy=remedy,
        next_step=step,
        nodes=(first.origin.host,) if first and first.origin.host else (),
        evidence=shortened([f"{name}: {report.verdict}", *quotes]),
    )


def flag_finding(node: Node, flags: Sequence[str]) -> Finding:
    """Of health flags that nvidia-smi prints and the probe does not read."""
    return Finding(
        id=f"smi-flag:{node.name}",
        rule="smi-flag",
        severity="warning",
        title="nvidia-smi raises a health flag",
        remedy="inspect",
        next_step=after_drain(node, "smi-flag", "read the node's kernel log and Fabric Manager's"),
        nodes=(node.name,),
        evidence=shortened(flags),
    )


def logged_findings(node: Node, thresholds: Thresholds) -> Iterator[Finding]:
    """Live, these lines only add to what the probe sees of a port or mount. Here they are all there is."""
    events = node.report.kernel.host_events
    back = {event.subject: event.last_at for event in events if event.kind == "nfs_back"}
    for event in events:
        if event.kind == "link_down" and event.count >= thresholds.flaps_per_hour:
            rule, title = "logged-flaps", f"{event.subject} went down {event.count:,} times"
            step = "Get `ibstat` from the node, and have the cable checked if the drops are recent."
        elif event.kind == "nfs_silent" and back.get(event.subject, -1) < event.last_at:
            rule, title = "logged-nfs", f"NFS server {event.subject} did not answer"
            step = "Check the server, and whether other nodes log the same."
        else:
            continue
        yield Finding(
            id=f"{rule}:{node.name}:{event.subject}",
            since=event.at,
            rule=rule,
            severity="warning",
            title=titled(title),
            remedy="inspect",
            next_step=step,
            nodes=(node.name,),
            evidence=(quoted(event),),
        )
