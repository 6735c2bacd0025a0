"""Nodes that fail again and again."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from gpuctl.findings.kinship import SHARED_CAUSES
from gpuctl.findings.thresholds import Thresholds
from gpuctl.findings.wording import command, shortened, span
from gpuctl.model.finding import Failure, Finding
from gpuctl.model.snapshot import Snapshot

# The fault is a server's, the cloud's or a person's, though one node shows it.
_NOT_ITS_OWN = ("mount-", "lustre-", "cloud-", "disk-full", "node-down", "port-init", "job-", *SHARED_CAUSES)


def failure_of(finding: Finding, snapshot: Snapshot, *, dated: bool) -> Failure | None:
    """A node that was dead before anybody looked does not count: every console would count it again."""
    if (
        finding.severity != "critical"
        or len(finding.nodes) != 1
        or finding.remedy == "tell_owner"
        or finding.rule.startswith(_NOT_ITS_OWN)
        or (node := snapshot.nodes.get(finding.nodes[0])) is None
        or (boot_id := node.report.host.boot_id) is None
    ):
        return None
    return Failure(node.name, finding.since or snapshot.taken_at, finding.rule, finding.title, boot_id, dated)


def distinct(failures: Iterable[Failure], thresholds: Thresholds) -> tuple[Failure, ...]:
    """One node's, the oldest first. One fault counts once, however many consoles and findings it had."""
    kept: list[Failure] = []
    for failure in sorted(failures, key=lambda one: one.at):
        if not any(_same(earlier, failure, thresholds) for earlier in kept):
            kept.append(failure)
    return tuple(kept)


def _same(earlier: Failure, later: Failure, thresholds: Thresholds) -> bool:
    unsure = not (earlier.dated and later.dated)
    return later.at - earlier.at < thresholds.reopen_s or (unsure and later.boot_id == earlier.boot_id)


def with_relapses(findings: list[Finding], snapshot: Snapshot, thresholds: Thresholds) -> Iterator[Finding]:
    """The mark is on the node's present fault, or if it has none, is a note of its own."""
    often = {
        name: failures
        for name, failures in snapshot.failures.items()
        if len(failures) >= thresholds.relapses and name in snapshot.nodes
    }
    failing = set()
    for finding in findings:
        if finding.severity == "critical" and len(finding.nodes) == 1 and finding.nodes[0] in often:
            failing.add(name := finding.nodes[0])
            line = f"This node has {_count(often[name], thresholds)}: do not just put it back"
            finding = replace(finding, evidence=(line, *finding.evidence))
        yield finding
    for name in often.keys() - failing:
        yield Finding(
            id=f"node-relapsing:{name}",
            since=often[name][-1].at,
            rule="node-relapsing",
            severity="info",
            title=f"has {_count(often[name], thresholds)}",
            remedy="watch",
            next_step=f"See its failures with `{command('why', [name])}`, and have its hardware inspected.",
            nodes=(name,),
            evidence=shortened([f"Earlier: {failure.title}" for failure in reversed(often[name])]),
        )


def _count(failures: Sequence[Failure], thresholds: Thresholds) -> str:
    days = thresholds.relapse_s / 86400
    return (
        f"failed {len(failures)} times in {f'{days:.0f} days' if days >= 2 else span(thresholds.relapse_s)}"
    )
