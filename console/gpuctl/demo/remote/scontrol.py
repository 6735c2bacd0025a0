"""`scontrol`: showing the controller's records, and changing its nodes and reservations."""

import time
from calendar import timegm
from collections.abc import Callable, Iterator

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

from gpuctl.demo.remote import jobs, records
from gpuctl.demo.remote.call import Answer, Call, failure, printed
from gpuctl.demo.remote.slurm_words import VERSION
from gpuctl.demo.state.controller import SLURMD_TIMEOUT_S
from gpuctl.demo.state.site import LOGIN, Node, Reason, Reservation

# Each with what is printed where there are none.
_ENTITIES: dict[str, tuple[Callable[[Call], Iterator[records.Record]], str]] = {
    "node": (records.nodes, "No nodes in the system"),
    "job": (records.jobs, "No jobs in the system"),
    "partition": (records.partitions, "No partitions in the system"),
    "reservation": (records.reservations, "No reservations in the system"),
    "topology": (records.switches, "No topology information available"),
}
_CONFIG = {
    "ClusterName": "demo",
    "RebootProgram": "/usr/sbin/reboot",
    "ReturnToService": 2,
    "SLURM_VERSION": VERSION,
    "SlurmdTimeout": f"{SLURMD_TIMEOUT_S} sec",
}
_BAD_NAME = "slurm_update error: Invalid node name specified"
_BAD_STATE = "slurm_update error: Invalid node state specified"


def scontrol(call: Call) -> Answer:
    if "--version" in call.args:
        return Answer(f"slurm {VERSION}\n")
    keyword, *args = [arg for arg in call.args if not arg.startswith("-")] or [""]
    if keyword not in _KEYWORDS:
        return failure(f"invalid keyword: {keyword}")
    return _KEYWORDS[keyword](call, args)


def _show(call: Call, args: list[str]) -> Answer:
    entity = " ".join(args)
    if entity == "config":
        return printed(f"{key:23} = {value}" for key, value in _CONFIG.items())
    if entity not in _ENTITIES:
        return failure(f"invalid entity:{entity} for keyword:show ")
    listed, none = _ENTITIES[entity]
    between, after = (" ", "\n") if "--oneliner" in call.args or entity == "topology" else ("\n   ", "\n\n")
    return Answer("".join(between.join(record) + after for record in listed(call)) or f"{none}\n")


def _update(call: Call, args: list[str]) -> Answer:
    """Like the real one, it changes the nodes that it can and then reports on those that it could not."""
    given = {}
    for arg in args:
        key, _, value = arg.partition("=")
        if key.lower() not in ("nodename", "state", "reason"):
            return failure(f"Update of this parameter is not supported: {arg}\nRequest aborted")
        given[key.lower()] = value
    state, text = given.get("state", "").upper(), given.get("reason", "").removeprefix('"').removesuffix('"')
    if state not in ("DRAIN", "RESUME", "UNDRAIN"):
        return failure(f"Invalid input: State={given.get('state', '')}\nRequest aborted")
    if state == "DRAIN" and not text:
        return failure("You must specify a reason when DOWNING or DRAINING a node. Request denied")

    controller, error = call.world.controller, None
    for node in named_nodes(call, given.get("nodename", "")):
        if node is None:
            error = _BAD_NAME
        elif state == "DRAIN":
            controller.drain(node, Reason(text, call.user, call.world.now))
        elif node.invalid:
            error = _BAD_STATE
        elif state == "UNDRAIN":
            controller.undrain(node)
        elif not controller.resume(node):
            error = _BAD_STATE
    return failure(error) if error else Answer()


def _reboot(call: Call, args: list[str]) -> Answer:
    nodes = named_nodes(call, " ".join(args))
    if None in nodes:
        return failure("scontrol: error: slurm_reboot_nodes: Invalid node name specified")
    for node in filter(None, nodes):
        node.reboot = node.reboot or "REBOOT_REQUESTED"
        call.world.reboot_if_asked(node)
    return Answer()


def _create(call: Call, args: list[str]) -> Answer:
    given = {key.lower(): value for key, _, value in (arg.partition("=") for arg in args)}
    world, nodes = call.world, named_nodes(call, given.get("nodes", ""))
    try:
        name, start, minutes = given["reservationname"], given["starttime"], int(given["duration"])
        at = world.now if start == "now" else timegm(time.strptime(start, "%Y-%m-%dT%H:%M:%S")) - world.epoch
    except (KeyError, ValueError):
        return failure(
            "The demo's reservations take ReservationName, StartTime, Duration in minutes and Nodes"
        )
    if None in nodes or name in world.controller.reservations:
        why = "Invalid node name specified" if None in nodes else "Duplicate reservation name"
        return failure(f"Error creating the reservation: {why}")
    members, users = frozenset(filter(None, nodes)), given.get("users", "root")
    world.controller.reserve(Reservation(name, members, at, at + 60 * minutes, users))
    return Answer(f"Reservation created: {name}\n")


def _delete(call: Call, args: list[str]) -> Answer:
    name = " ".join(args).partition("=")[2]
    if name not in call.world.controller.reservations:
        return failure(f"delete_reservation {' '.join(args)}: Requested reservation is invalid")
    call.world.controller.unreserve(name)
    return Answer()


def named_nodes(call: Call, hostlist: str) -> list[Node | None]:
    """`None` stands for whatever names no node."""
    try:
        names = NodeSet(hostlist, resolver=RESOLVER_NOGROUP)
    except NodeSetException:
        return [None]
    return [call.world.controller.nodes.get(name) for name in names] or [None]


_KEYWORDS: dict[str, Callable[[Call, list[str]], Answer]] = {
    "create": _create,
    "delete": _delete,
    "hold": jobs.hold,
    "reboot": _reboot,
    "release": jobs.release,
    "requeue": jobs.requeue,
    "ping": lambda call, args: Answer(f"Slurmctld(primary) at {LOGIN} is UP\n"),
    "show": _show,
    "update": _update,
}
