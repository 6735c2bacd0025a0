"""The tables of mounts and disks, and of file systems across the fleet."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from gpuctl.findings.thresholds import Thresholds
from gpuctl.model.node import Node
from gpuctl.model.snapshot import Snapshot
from gpuctl.model.storage import Disk, Mount, MountState
from gpuctl.model.text import counted
from gpuctl.views import look, units
from gpuctl.views.listing import FILTER_ONLY, NODE_AGE, Column, Listing, Value, node_is_old, reading

_STATE_STYLE = {"hung": look.CRITICAL, "error": look.CRITICAL, "waiting": look.FAINT, "unchecked": look.FAINT}
_WORST_FIRST: tuple[MountState, ...] = ("hung", "error", "waiting", "ok", "unchecked")


class MountRow(NamedTuple):
    node: Node
    mount: Mount


class DiskRow(NamedTuple):
    node: Node
    disk: Disk


class FileSystemRow(NamedTuple):
    """A shared file system, or one path on the nodes' own disks, as the node that is worst off sees it."""

    node: Node
    mount: Mount
    everywhere: list[MountRow]


def mount_rows(node: Node) -> list[MountRow]:
    return [MountRow(node, mount) for mount in node.report.storage.mounts]


def disk_rows(node: Node) -> list[DiskRow]:
    return [DiskRow(node, disk) for disk in node.report.storage.disks]


def _note(mount: Mount) -> str | tuple[()]:
    notes = [mount.detail, "read-only" * mount.read_only]
    if (mount.inodes_used_pct or 0) > max(50, mount.used_pct or 0):
        notes.append(f"{mount.inodes_used_pct}% of inodes")
    if lustre := mount.lustre:
        notes += [f"{target.name} {target.state}" for target in lustre.away]
        notes.append(f"{lustre.targets - len(lustre.away)} of {counted(lustre.targets, 'target')} up")
        notes.append(f"evicted by {', '.join(lustre.evicted_by)}" * bool(lustre.evicted_by))
    if nfs := mount.nfs:
        notes.append(" ".join(filter(None, (nfs.version and f"v{nfs.version}", nfs.transport))))
    return "; ".join(filter(None, notes)) or ()


def _milliseconds(value: float) -> str:
    return f"{value:g} ms" if value < 1000 else f"{value / 1000:g} s"


def _of_mount(name: str, heading: str, width: int, show: Callable[[Any], str], priority: int) -> Column[Any]:
    return reading(name, heading, lambda _, row: getattr(row.mount, name), width, show, priority)


def _of_nfs(name: str, heading: str, show: Callable[[Any], str], priority: int) -> Column[Any]:
    def value(_: Snapshot, row: MountRow) -> Value:
        return getattr(row.mount.nfs, name) if row.mount.nfs else None

    return reading(name, heading, value, 7, show, priority)


def _state_style(_: Snapshot, row: MountRow | FileSystemRow) -> str:
    return _STATE_STYLE.get(row.mount.state, look.PLAIN)


def _used_style(snapshot: Snapshot, row: MountRow | FileSystemRow) -> str:
    full = (row.mount.used_pct or 0) >= Thresholds(**snapshot.thresholds).full_pct and not row.mount.read_only
    return look.WARNING if full else look.PLAIN


_NODE = Column[Any]("node", "NODE", lambda _, row: row.node.name, 12, "hosts", grows=True)
_PATH = Column[Any]("path", "PATH", lambda _, row: row.mount.path, 10, grows=True)
_TYPE = Column[Any]("type", "TYPE", lambda _, row: row.mount.type, 6, priority=3)
_SOURCE = Column[Any]("source", "SOURCE", lambda _, row: row.mount.source, 16, priority=6, grows=True)
_NOTE = Column[Any]("note", "NOTE", lambda _, row: _note(row.mount), 16, priority=4, grows=True)
_USED = replace(_of_mount("used_pct", "USED", 4, units.percent, 0), style=_used_style)
_FREE = _of_mount("free_bytes", "FREE", 9, units.size, 2)
_LATENCY = _of_nfs("latency_ms", "LATENCY", _milliseconds, 4)
_RETRANSMITS = _of_nfs("retransmit_pct", "RESENT", lambda share: f"{share:g}%", 5)

MOUNTS = Listing[MountRow](
    "mounts",
    (
        _NODE,
        _PATH,
        _TYPE,
        Column("state", "STATE", lambda _, row: row.mount.state, 9, style=_state_style, old=node_is_old),
        _USED,
        _FREE,
        _of_mount("size_bytes", "SIZE", 9, units.size, 6),
        _of_mount("read_bytes_per_s", "READ", 9, units.rate, 3),
        _of_mount("write_bytes_per_s", "WRITE", 9, units.rate, 3),
        _LATENCY,
        _RETRANSMITS,
        _SOURCE,
        _NOTE,
        _of_mount("inodes_used_pct", "INODES", 6, units.percent, FILTER_ONLY),
        NODE_AGE,
    ),
    rows=lambda snapshot: [row for node in snapshot.nodes.values() for row in mount_rows(node)],
    key=lambda row: f"{row.node.name}:{row.mount.path}",
    nodes=lambda row: (row.node.name,),
)


def _of_disk(
    name: str, heading: str, width: int, show: Callable[[Any], str], priority: int
) -> Column[DiskRow]:
    return reading(name, heading, lambda _, row: getattr(row.disk, name), width, show, priority)


DISKS = Listing[DiskRow](
    "disks",
    (
        _NODE,
        Column("name", "DISK", lambda _, row: row.disk.name, 8),
        Column("state", "STATE", lambda _, row: row.disk.state, 7, old=node_is_old),
        _of_disk("size_bytes", "SIZE", 9, units.size, 3),
        _of_disk("read_bytes_per_s", "READ", 9, units.rate, 0),
        _of_disk("write_bytes_per_s", "WRITE", 9, units.rate, 0),
        _of_disk("busy_pct", "BUSY", 4, units.percent, 2),
        _of_disk("temp_c", "TEMP", 5, units.celsius, 1),
        _of_disk("temp_limit_c", "LIMIT", 5, units.celsius, 5),
        Column("model", "MODEL", lambda _, row: row.disk.model, 16, priority=4, grows=True),
        NODE_AGE,
    ),
    rows=lambda snapshot: [row for node in snapshot.nodes.values() for row in disk_rows(node)],
    key=lambda row: f"{row.node.name}:{row.disk.name}",
    nodes=lambda row: (row.node.name,),
)


def _identity(mount: Mount) -> str:
    return mount.source if mount.shared else mount.path


def _plight(row: MountRow | FileSystemRow) -> tuple[int, int, float, int]:
    mount = row.mount
    away, slow = len(mount.lustre.away) if mount.lustre else 0, (mount.nfs and mount.nfs.latency_ms) or 0
    return _WORST_FIRST.index(mount.state), -away, -slow, -(mount.used_pct or 0)


def _file_systems(snapshot: Snapshot) -> list[FileSystemRow]:
    alike: dict[str, list[MountRow]] = {}
    for node in snapshot.nodes.values():
        for row in mount_rows(node) if node.reach == "ok" else ():
            alike.setdefault(_identity(row.mount), []).append(row)
    rows = (FileSystemRow(*min(mounts, key=_plight), mounts) for mounts in alike.values())
    return sorted(rows, key=lambda row: (_plight(row)[0] > 1, not row.mount.shared, row.mount.path))


def _state_across(_: Snapshot, row: FileSystemRow) -> str:
    count = sum(other.mount.state == row.mount.state for other in row.everywhere)
    return row.mount.state if count == len(row.everywhere) else f"{row.mount.state} on {count:,}"


def _summed(name: str, heading: str) -> Column[FileSystemRow]:
    def total(rates: Iterable[float | None]) -> float | None:
        known = [rate for rate in rates if rate is not None]
        return sum(known) if known else None

    return reading(
        name,
        heading,
        lambda _, row: total(getattr(one.mount, name) for one in row.everywhere),
        9,
        units.rate,
        3,
    )


FILE_SYSTEMS = Listing[FileSystemRow](
    "file systems",
    (
        _PATH,
        _TYPE,
        Column("nodes", "NODES", lambda _, row: len(row.everywhere), 5, "number", units.whole, priority=1),
        Column("state", "STATE", _state_across, 10, style=_state_style),
        _USED,
        _FREE,
        _summed("read_bytes_per_s", "READ"),
        _summed("write_bytes_per_s", "WRITE"),
        _LATENCY,
        _RETRANSMITS,
        Column("node", "WORST", lambda _, row: row.node.name, 10, "hosts", priority=2),
        _SOURCE,
        _NOTE,
    ),
    rows=_file_systems,
    key=lambda row: _identity(row.mount),
    nodes=lambda row: tuple(one.node.name for one in row.everywhere),
)
