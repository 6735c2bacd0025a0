"""Reads what `scontrol show` says of nodes, partitions, reservations and topology."""

import re

from msgspec import Struct
from msgspec.structs import replace

from gpuctl.model.errors import SourceError
from gpuctl.model.scheduling import Partition, Reservation, ScheduledNode
from gpuctl.sources.slurm.queries import parse_time
from gpuctl.sources.slurm.records import NodeRecord, Parsed, hosts, names, read_each

_FIELD = re.compile(r"(?<!\S)(\w+)=(\S*)")
_NEXT_NODE = re.compile(r"\n\n *(?=NodeName=)")
_FREE_TEXT = re.compile(r"\s(?=(?:Reason|Comment|Extra)=)")
_COMMENT = re.compile(r"(?:Comment|Extra)=")
# Slurm signs a reason's first line, and indents the others by ten spaces.
_REASON = re.compile(r"Reason=(.*)((?:\n {10}.*)*)")
_SIGNATURE = re.compile(r"(.*) \[([^\s\[]*)@([^\s@]*)\]")


class Topology(Struct, frozen=True):
    """By node name."""

    switches: dict[str, str] = {}
    blocks: dict[str, str] = {}

    def place(self, node: ScheduledNode) -> ScheduledNode:
        return replace(node, switch=self.switches.get(node.name), rack=self.blocks.get(node.name))


def read_nodes(text: str, mark: str) -> Parsed[ScheduledNode]:
    if (start := text.find("NodeName=")) < 0:
        _expect_none(text, "nodes")
        return Parsed(())
    parsed = read_each(_NEXT_NODE.split(text[start:]), lambda record: _node(record, mark), "nodes")
    # Only a record without a boot time can have come from another node's comment, so those give way.
    nodes: dict[str, ScheduledNode] = {}
    for node in parsed.items:
        if node.name not in nodes or node.booted_at:
            nodes[node.name] = node
    return Parsed(tuple(nodes.values()), parsed.skipped)


def doubtful_nodes(text: str, mark: str) -> set[str]:
    """Records that may be the rest of a comment. A node that has never booted looks just the same."""
    names, in_comment = set(), False
    for record in _NEXT_NODE.split(text) if _COMMENT.search(text) else ():
        if mark in record.partition("BootTime=")[2].partition(" ")[0]:
            in_comment = False
        elif in_comment:
            names.add(_fields(record)["NodeName"])
        in_comment = in_comment or bool(_COMMENT.search(record))
    return names


def _node(record: str, mark: str) -> ScheduledNode:
    head, *free_text = _FREE_TEXT.split(record, maxsplit=1)
    fields = _fields(head)
    booted_at = parse_time(fields.get("BootTime", ""))
    if "BootTime" not in fields or (booted_at and not fields["BootTime"].endswith(mark)):
        raise ValueError("a node's boot time is not in the form that SLURM_TIME_FORMAT asks for")
    reason = by = at = ""
    if free_text and (lines := _REASON.match(free_text[0])):
        signed = _SIGNATURE.fullmatch(lines[1])
        reason, by, at = signed.groups() if signed else (lines[1], "", "")
        reason += lines[2]
    return NodeRecord(
        name=fields["NodeName"],
        state=[word for word in fields.get("State", "").split("+") if word],
        reason=reason,
        reason_by=by,
        reason_at=parse_time(at),
        address=fields.get("NodeAddr", ""),
        partitions=names(fields.get("Partitions", "")),
        features=names(fields.get("AvailableFeatures", "")),
        gres=fields.get("Gres", ""),
        gres_used=fields.get("GresUsed", ""),
        booted_at=booted_at,
        version=fields.get("Version", "").removesuffix("(null)"),
    ).to_node()


def read_partitions(text: str) -> tuple[Partition, ...]:
    return tuple(
        Partition(fields["PartitionName"], fields.get("State") == "UP", fields.get("Default") == "YES")
        for fields in _records(text, "PartitionName", "partitions")
    )


def read_reservations(text: str) -> tuple[Reservation, ...]:
    return read_each(_records(text, "ReservationName", "reservations"), _reservation, "reservations").items


def _reservation(fields: dict[str, str]) -> Reservation:
    return Reservation(
        name=fields["ReservationName"],
        nodes=hosts(fields.get("Nodes", "")),
        starts_at=parse_time(fields.get("StartTime", "")),
        ends_at=parse_time(fields.get("EndTime", "")),
        maintenance="MAINT" in names(fields.get("Flags", "")),
        users=names(fields.get("Users", "")),
    )


def read_topology(text: str) -> Topology:
    topology = Topology()
    for fields in map(_fields, text.splitlines()):
        try:
            nodes = hosts(fields.get("Nodes", ""))
        except ValueError:
            continue
        if "BlockName" in fields:
            topology.blocks.update(dict.fromkeys(nodes, fields["BlockName"]))
        elif "SwitchName" in fields and fields.get("Level", "0") == "0":
            topology.switches.update(dict.fromkeys(nodes, fields["SwitchName"]))
    return topology


def _records(text: str, key: str, noun: str) -> list[dict[str, str]]:
    if (start := text.find(f"{key}=")) < 0:
        _expect_none(text, noun)
        return []
    records = []
    for record in re.split(f"\n(?={key}=)", text[start:]):
        # A reservation's name can hold spaces.
        name = re.split(r"\s+[A-Z]\w*=", record.removeprefix(f"{key}="), maxsplit=1)[0]
        records.append(_fields(record) | {key: name.strip()})
    return records


def _fields(text: str) -> dict[str, str]:
    """The first value of each key: free text comes last."""
    return dict(reversed(_FIELD.findall(text)))


def _expect_none(text: str, noun: str) -> None:
    if f"No {noun} in the system" not in text:
        raise SourceError(
            f"scontrol gave no list of {noun}",
            "Check that `scontrol` is Slurm's own command, and no wrapper that changes its output.",
        )
