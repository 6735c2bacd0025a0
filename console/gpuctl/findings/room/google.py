"""What Cluster Toolkit's scripts tell through Slurm: node reasons and reservations of their own making."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from gpuctl.findings.scheduler import standing
from gpuctl.findings.thresholds import Thresholds
from gpuctl.findings.wording import command, shortened, span
from gpuctl.model.finding import Finding, Remedy, Severity
from gpuctl.model.node import Node
from gpuctl.model.snapshot import Snapshot

HEALTH_LOG = "/var/log/slurm/chs_health_check.log"


class Reason(NamedTuple):
    pattern: str
    rule: str
    severity: Severity
    remedy: Remedy
    title: str
    next_step: str


_BY_ITSELF = "the controller's slurmsync brings it back"
REASONS = (
    Reason("Preempted instance", "cloud-preempted", "warning", "none", "was preempted",
           f"Leave it: {_BY_ITSELF}; its jobs have to start again."),
    Reason("Unbacked instance", "cloud-vm-gone", "warning", "none", "has lost its VM",
           f"Leave it: {_BY_ITSELF}; the project's audit log says what deleted the VM."),
    Reason("Instance terminated", "cloud-vm-gone", "warning", "inspect", "has a VM that is stopped",
           "See in the project's audit log what stopped it, then start the VM or power the node down."),
    Reason("GCP Error: .*", "cloud-no-vm", "warning", "inspect", "could not get a VM",
           "Settle the error, often quota or capacity; resume.log on the controller has it in full."),
    Reason("Waiting for reservation:.*", "cloud-lease", "info", "none", "waits for its reservation to start",
           "Leave it until then."),
    Reason("Reservation:.* is after its end-time", "cloud-lease", "warning", "inspect",
           "its reservation has ended", "Give its nodeset a new reservation, or remove the nodeset."),
    Reason(r"(XID|SDC|PERFORMANCE|unspecified) *(\[.*)?", "cloud-repair", "warning", "none",
           "is reported to Google as a faulty host", "Leave it: Google stops the VM at once for repair."),
    Reason("Repair failed", "cloud-repair", "critical", "inspect", "Google's repair of it failed",
           "Read slurmsync.log on the controller, and open a case with Google."),
)  # fmt: skip
_ABOUT_ITS_ABSENCE = ("node-down", "node-drained", "node-unreachable")


def with_cloud_reasons(findings: list[Finding], snapshot: Snapshot) -> list[Finding]:
    """A node that the toolkit took out of service is reported for its reason, and not as merely down."""
    alike: dict[Reason, list[Node]] = {}
    for node in snapshot.nodes.values():
        if node.scheduled and node.scheduled.reason and (reason := _reason(node, node.scheduled.reason)):
            alike.setdefault(reason, []).append(node)
    explained = {node.name for nodes in alike.values() for node in nodes}
    kept = [
        _with_health_check(finding, snapshot.nodes[finding.nodes[0]])
        if finding.rule == "node-drained"
        else finding
        for finding in findings
        if not (finding.rule in _ABOUT_ITS_ABSENCE and explained.issuperset(finding.nodes))
    ]
    return kept + [_for_reason(reason, nodes) for reason, nodes in alike.items()]


def _reason(node: Node, text: str) -> Reason | None:
    flags = node.scheduled.flags if node.scheduled else frozenset()
    if "cloud" not in flags and node.report.cloud.provider != "google":
        return None
    if node.state in ("idle", "mixed", "allocated"):
        return None
    return next((reason for reason in REASONS if re.fullmatch(reason.pattern, text)), None)


def _for_reason(reason: Reason, nodes: list[Node]) -> Finding:
    scheduled = [node.scheduled for node in nodes if node.scheduled]
    return Finding(
        id=f"{reason.rule}:{reason.title.replace(' ', '-')}",
        since=min((one.reason_at for one in scheduled if one.reason_at), default=None),
        rule=reason.rule,
        severity=reason.severity,
        title=reason.title,
        remedy=reason.remedy,
        next_step=reason.next_step,
        nodes=tuple(node.name for node in nodes),
        jobs=tuple(dict.fromkeys(job for node in nodes for job in node.jobs)),
        evidence=shortened([f"The scheduler's reason is: {one.reason}" for one in scheduled]),
    )


def _with_health_check(drained: Finding, node: Node) -> Finding:
    """Slurm says only that a script failed. The check's log says what it found."""
    check, reason = node.report.cloud.health_check, node.scheduled and node.scheduled.reason
    if check is None or not re.match("(Epilog|Prolog) error", reason or ""):
        return drained
    if check.result != "failed":
        ran = f" at {check.when}" if check.when else ""
        note = f"The GPU health check{ran} is {check.result}: {'; '.join(check.lines)}"
        return replace(drained, evidence=shortened([*drained.evidence, note]))
    first, *rest = check.lines or ("its log gives no reason",)
    return replace(
        drained,
        rule="health-check",
        title="failed the GPU health check",
        next_step=f"Read {HEALTH_LOG} there, mend the fault, then run `{command('resume', [node.name])}`.",
        evidence=shortened([f"{check.when}: {first}", *rest, *standing(node)]),
    )


class _Notice(NamedTuple):
    rule: str
    title: str
    what: str


_LEASE = _Notice(
    "cloud-lease", "its lease is running out", "its Flex Start lease ends, and its VM is deleted"
)
_MAINTENANCE = _Notice("cloud-maintenance", "has host maintenance ahead", "Google's maintenance begins")


def notice_findings(snapshot: Snapshot, thresholds: Thresholds) -> Iterator[Finding]:
    """Both kinds of reservation ignore running jobs, so Slurm lets those run into them."""
    due: dict[_Notice, list[tuple[Node, float]]] = {}
    for reservation in snapshot.reservations:
        node = snapshot.nodes.get(reservation.nodes[0]) if len(reservation.nodes) == 1 else None
        if node is None or (at := reservation.starts_at) is None or node.state == "powered_down":
            continue
        if reservation.ends_at is not None and reservation.ends_at < snapshot.taken_at:
            continue
        if reservation.name == f"{node.name}_maintenance":
            due.setdefault(_MAINTENANCE, []).append((node, at))
        elif reservation.name == f"dws-eol-{node.name}" and at - snapshot.taken_at <= thresholds.notice_s:
            due.setdefault(_LEASE, []).append((node, at))
    for notice, times in due.items():
        cut = dict.fromkeys(job for node, at in times for job in node.jobs if _outlasts(snapshot, job, at))
        yield Finding(
            id=f"{notice.rule}:ahead",
            rule=notice.rule,
            severity="warning" if cut else "info",
            title=notice.title,
            remedy="tell_owner" if cut else "none",
            next_step="Tell the jobs' owners to write a checkpoint before then."
            if cut
            else "Nothing: no job will run into it.",
            nodes=tuple(dict.fromkeys(node.name for node, _ in times)),
            jobs=tuple(cut),
            evidence=shortened(
                [
                    f"{node.name}: {_when(at - snapshot.taken_at)} {notice.what}"
                    for node, at in sorted(times, key=lambda pair: pair[1])
                ]
            ),
        )


def _outlasts(snapshot: Snapshot, job_id: str, at: float) -> bool:
    job = snapshot.jobs.get(job_id)
    return job is None or job.ends_at is None or job.ends_at > at


def _when(seconds: float) -> str:
    return f"in {span(seconds)}" if seconds > 0 else "now"
