"""What is to be expected of a node under a maintenance reservation, and so is kept quiet."""

from msgspec.structs import replace

from gpuctl.model.finding import Finding
from gpuctl.model.node import Node
from gpuctl.model.snapshot import Snapshot

# Work on a node switches it off, unplugs it and replaces its driver. It explains no Xid or memory fault.
EXPECTED = frozenset({
    "node-unreachable", "node-silent", "node-down", "node-drained", "node-invalid", "port-down", "port-init",
    "no-driver", "driver-mismatch", "fabric-failed", "drift", "cloud-vm-gone",
})  # fmt: skip


def under_maintenance(snapshot: Snapshot, node: Node) -> bool:
    """The node's flag is read more often than the reservations, which count only if it may be old."""
    if node.scheduled is None or "maintenance" not in node.scheduled.flags:
        return False
    return not snapshot.schedule_is_old or any(
        one.maintenance and (one.ends_at or 0) > snapshot.taken_at and node.name in one.nodes
        for one in snapshot.reservations
    )


def quieted(finding: Finding, snapshot: Snapshot) -> Finding:
    """One that hurts a job, or that a node outside the reservation shares, stays as it is."""
    if finding.rule not in EXPECTED or finding.jobs or not finding.nodes:
        return finding
    nodes = (snapshot.nodes.get(name) for name in finding.nodes)
    if not all(node and under_maintenance(snapshot, node) for node in nodes):
        return finding
    return replace(
        finding,
        severity="info",
        quieted=finding.severity,
        title=f"quiet: {finding.title}",
        evidence=(*finding.evidence, "Expected while it is reserved for maintenance"),
    )
