"""Which nodes share their air."""

from gpuctl.model.node import Node
from gpuctl.model.snapshot import Snapshot
from gpuctl.model.text import natural_key


def racks_of(snapshot: Snapshot) -> dict[str | None, list[Node]]:
    """Where no rack is named, a leaf switch stands for one. Nodes with neither come last, under `None`."""
    named = any(node.rack for node in snapshot.nodes.values())
    racks: dict[str | None, list[Node]] = {}
    for node in snapshot.nodes.values():
        racks.setdefault(node.rack if named else node.switch, []).append(node)
    return dict(sorted(racks.items(), key=lambda rack: (rack[0] is None, natural_key(rack[0] or ""))))
