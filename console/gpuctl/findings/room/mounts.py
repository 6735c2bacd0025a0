"""File systems that hang, fail or fill. A shared one is one finding, however many nodes see it."""

from collections.abc import Iterator
from typing import NamedTuple

from gpuctl.findings.room.events import events_since, jobs_then, quoted
from gpuctl.findings.scheduler import expected_away
from gpuctl.findings.thresholds import Thresholds
from gpuctl.findings.wording import TITLE_CHARS, dated, shortened, titled
from gpuctl.model.finding import Finding, Severity
from gpuctl.model.hostlist import fold
from gpuctl.model.node import Node
from gpuctl.model.snapshot import Snapshot
from gpuctl.model.storage import Mount
from gpuctl.model.text import counted, one_line


class Ailment(NamedTuple):
    rule: str
    severity: Severity
    title: str
    next_step: str


_CHECK_SERVER = "Check the server {server} and the network to it"
_FREE = "Free space in {path}; `du -x` shows what fills it."
_HUNG = Ailment("mount-hung", "critical", "hangs", f"{_CHECK_SERVER}; jobs go on once it answers.")
_FAILED = Ailment("mount-failed", "critical", "gives errors", "Check {server}, then mount {path} again.")
_AWAY = Ailment(
    "lustre-target",
    "critical",
    "has lost a Lustre target",
    "Check the target's server, and `lfs check servers`.",
)
_EVICTED = Ailment(
    "lustre-evicted",
    "warning",
    "evicted its client",
    "Tell the jobs' owners that writes may be lost, and look for the cause in the server's log.",
)
_LOSSY = Ailment("nfs-slow", "warning", "is losing NFS calls", f"{_CHECK_SERVER} for loss.")
_SLOW = Ailment("nfs-slow", "warning", "answers slowly", f"{_CHECK_SERVER} for overload.")
_FULL = Ailment("disk-full", "critical", "is full", _FREE)
_NEARLY_FULL = Ailment("disk-full", "warning", "is nearly full", _FREE)
_WORST_FIRST = (_HUNG, _FAILED, _AWAY, _EVICTED, _LOSSY, _SLOW, _FULL, _NEARLY_FULL)


class _Sighting(NamedTuple):
    ailment: Ailment
    node: Node
    mount: Mount
    line: str
    at: float | None = None


def mount_findings(snapshot: Snapshot, thresholds: Thresholds) -> Iterator[Finding]:
    cases: dict[str, list[_Sighting]] = {}
    since = snapshot.taken_at - thresholds.host_event_s
    for node in snapshot.nodes.values():
        live = node.reach == "ok"
        for mount in node.report.storage.mounts:
            # Of a shared file system, the nodes that still answer know better.
            if not live and (mount.shared or expected_away(node)):
                continue
            if _is_suspect(node, mount, thresholds):
                for sighting in _troubles(node, mount, since, thresholds):
                    place = mount.server if mount.shared else f"{node.name}:{mount.path}"
                    cases.setdefault(f"mount:{place}", []).append(sighting)
            if full := _fullness(node, mount, thresholds.full_pct):
                place = mount.source if mount.shared else f"{node.name}:{mount.path}"
                cases.setdefault(f"full:{place}", []).append(full)
    for id, sightings in cases.items():
        yield _finding(one_line(id), sightings, snapshot)


def _is_suspect(node: Node, mount: Mount, thresholds: Thresholds) -> bool:
    """A quick look, which nearly every mount of a large fleet passes."""
    if mount.state != "ok" or (mount.type == "lustre" and node.report.kernel.host_events):
        return True
    if nfs := mount.nfs:
        return bool(nfs.retransmit_pct) or (nfs.latency_ms or 0) >= thresholds.nfs_latency_ms
    return mount.lustre is not None and bool(mount.lustre.away or mount.lustre.evicted_by)


def _troubles(node: Node, mount: Mount, since: float, thresholds: Thresholds) -> Iterator[_Sighting]:
    def seen(ailment: Ailment, line: str, at: float | None = None) -> _Sighting:
        return _Sighting(ailment, node, mount, f"{mount.path} ({mount.source}) {line}", at)

    if mount.state == "hung" and not _lies_in_a_hung_mount(node, mount):
        yield seen(_HUNG, "does not answer statfs")
    elif mount.state == "error":
        yield seen(_FAILED, f"answers: {mount.detail}")
    elif mount.state == "unchecked" and _server_is_silent(node, mount, since):
        yield seen(_HUNG, "has a server that the kernel logged as not responding")
    if nfs := mount.nfs:
        if (nfs.retransmit_pct or 0) >= thresholds.nfs_retransmit_pct:
            yield seen(_LOSSY, f"sends {nfs.retransmit_pct:g}% of its calls again")
        if (nfs.latency_ms or 0) >= thresholds.nfs_latency_ms:
            yield seen(_SLOW, f"takes {nfs.latency_ms:,.0f} ms a call")
    if mount.type == "lustre":
        for target in mount.lustre.away if mount.lustre else ():
            if target.state != "DEACTIVATED":
                yield seen(_AWAY, f"has {target.name} in state {target.state}")
        prefix = mount.source.partition(":/")[2].partition("/")[0] + "-"
        logged = [
            one for one in events_since(node, "lustre_eviction", since) if prefix in (one.subject or "")
        ]
        yield from (_Sighting(_EVICTED, node, mount, quoted(event), event.last_at) for event in logged)
        if mount.lustre and mount.lustre.evicted_by and not logged:
            yield seen(_EVICTED, f"was evicted by {', '.join(mount.lustre.evicted_by)} in the last hour")


def _lies_in_a_hung_mount(node: Node, mount: Mount) -> bool:
    mounts = node.report.storage.mounts
    return any(other.state == "hung" and mount.path.startswith(other.path + "/") for other in mounts)


def _server_is_silent(node: Node, mount: Mount, since: float) -> bool:
    """A server's return is logged only if the call that timed out still waits, so traffic tells too."""
    words = [
        event
        for event in node.report.kernel.host_events
        if event.kind in ("nfs_silent", "nfs_back") and event.subject == mount.server
    ]
    flows = mount.nfs is not None and bool(mount.nfs.calls_per_s)
    return bool(words) and words[-1].kind == "nfs_silent" and words[-1].last_at >= since and not flows


def _fullness(node: Node, mount: Mount, limit: float) -> _Sighting | None:
    space, inodes = mount.used_pct or 0, mount.inodes_used_pct or 0
    if (space < limit and inodes < limit) or mount.read_only:
        return None
    free = f", {mount.free_bytes / (1 << 30):,.1f} GiB free" if mount.free_bytes is not None else ""
    used = f"{space}% of its space{free}" if space >= inodes else f"{inodes}% of its inodes"
    ailment = _FULL if max(space, inodes) >= 100 else _NEARLY_FULL
    return _Sighting(ailment, node, mount, f"{mount.path} ({mount.source}) uses {used}")


def _finding(id: str, sightings: list[_Sighting], snapshot: Snapshot) -> Finding:
    sightings.sort(key=lambda sighting: _WORST_FIRST.index(sighting.ailment))
    ailment, node, mount, *_ = sightings[0]
    nodes = {sighting.node.name: None for sighting in sightings}
    saying: dict[str, list[str]] = {}
    for sighting in sightings:
        saying.setdefault(sighting.line, []).append(sighting.node.name)
    evidence = [f"{fold(names)}: {line}" if mount.shared else line for line, names in saying.items()]
    step = one_line(ailment.next_step.format(server=mount.server, path=mount.path))
    if mount.shared and ailment.rule != "disk-full" and (well := _served_well(snapshot, mount, nodes)):
        evidence.insert(0, f"It shows no fault on {counted(well, 'other node')}")
        if well > len(nodes) and ailment in (_HUNG, _AWAY, _LOSSY, _SLOW):
            step = one_line(
                f"Check the network between these nodes and {mount.server}, which serves the others."
            )
    room = TITLE_CHARS - len(ailment.title) - 1
    path = mount.path if len(mount.path) <= room else "..." + mount.path[3 - room :]
    hurt = (one.node.jobs if one.at is None else jobs_then(one.node, one.at) for one in sightings)
    finding = Finding(
        id=id,
        since=sightings[0].at,
        rule=ailment.rule,
        severity=ailment.severity,
        title=titled(f"{path} {ailment.title}"),
        remedy="inspect",
        next_step=step,
        nodes=tuple(name for name in snapshot.nodes if name in nodes) if mount.shared else (node.name,),
        jobs=tuple(dict.fromkeys(job for jobs in hurt for job in jobs)),
        evidence=shortened(evidence),
    )
    return dated(finding, node)


def _served_well(snapshot: Snapshot, mount: Mount, troubled: dict[str, None]) -> int:
    return sum(
        any(other.source == mount.source and other.state == "ok" for other in node.report.storage.mounts)
        for node in snapshot.nodes.values()
        if node.reach == "ok" and node.name not in troubled
    )
