"""Rows of the machine room's tables as JSON."""

from typing import Any

from msgspec.structs import asdict

from gpuctl.model.node import Node
from gpuctl.model.snapshot import Snapshot
from gpuctl.views.room.drift import DRIFT, DriftRow
from gpuctl.views.room.racks import RACKS, RackRow
from gpuctl.views.room.storage import DiskRow, MountRow


def mount_document(snapshot: Snapshot, row: MountRow) -> dict[str, Any]:
    return {**_origin(snapshot, row.node), **asdict(row.mount)}


def disk_document(snapshot: Snapshot, row: DiskRow) -> dict[str, Any]:
    return {**_origin(snapshot, row.node), **asdict(row.disk)}


def rack_document(snapshot: Snapshot, row: RackRow) -> dict[str, Any]:
    shown = {c.name: c.value(snapshot, row) for c in RACKS.columns if c.name not in ("node", "finding")}
    return {**shown, "nodes": row.names}


def drift_document(snapshot: Snapshot, row: DriftRow) -> dict[str, Any]:
    shown = {column.name: column.value(snapshot, row) for column in DRIFT.columns if column.name != "node"}
    return {**shown, "nodes": row.names}


def _origin(snapshot: Snapshot, node: Node) -> dict[str, Any]:
    age = snapshot.age_s(node)
    return {"node": node.name, "age_s": None if age is None else round(age, 1)}
