"""The fabric's part of the JSON of a node, a port and a job."""

from typing import Any

from msgspec.structs import asdict

from gpuctl.findings.fabric.gpudirect import gpudirect
from gpuctl.model.a3 import a3_of
from gpuctl.model.node import Node
from gpuctl.model.scheduling import Job
from gpuctl.model.snapshot import Port, Snapshot
from gpuctl.model.spread import spread_of
from gpuctl.views.fabric.inside import unchecked
from gpuctl.views.tables.links import LINKS, LinkRow


def of_node(node: Node) -> dict[str, Any]:
    a3, read = a3_of(node), node.report.interconnect.peermem is not None
    return {
        "rack": node.rack,
        "switch": node.switch,
        "a3": a3 and a3.name,
        "interconnect": node.report.interconnect if read else None,
        "gpudirect": gpudirect(node)._asdict(),
        "fabric_unchecked": unchecked(node) if read else None,
    }


def of_port(port: Port) -> dict[str, Any]:
    state = port.state
    return {
        "kind": state.kind,
        "saturated": state.saturated,
        "switch": port.node.switch_of(state.key),
        "cable": port.node.place.cables.get(state.key),
    }


def of_job(snapshot: Snapshot, job: Job) -> dict[str, Any]:
    spread = spread_of(snapshot, job, "switch") or spread_of(snapshot, job, "rack")
    return {"placement": spread and {**asdict(spread), "too_wide": spread.too_wide}}


def link_document(snapshot: Snapshot, row: LinkRow) -> dict[str, Any]:
    (gen, width), (gen_max, width_max) = row.link(snapshot), row.limits
    age = snapshot.age_s(row.node)
    return {
        "node": row.node.name,
        "device": LINKS.column("device").value(snapshot, row),
        **asdict(row.device),
        "gen": gen,
        "width": width,
        "gen_max": gen_max,
        "width_max": width_max,
        "nvlinks": row.gpu.nvlinks if row.gpu else (),
        "age_s": None if age is None else round(age, 1),
    }
