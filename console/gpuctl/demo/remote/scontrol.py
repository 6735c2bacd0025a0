"""`scontrol`: showing the controller's records, and draining and resuming nodes."""

from collections.abc import Callable, Iterator

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

from gpuctl.demo.remote import records
from gpuctl.demo.remote.call import Answer, Call, failure
from gpuctl.demo.remote.slurm_words import VERSION
from gpuctl.demo.state.site import LOGIN, Reason

# Each with what is printed where there are none.
_ENTITIES: dict[str, tuple[Callable[[Call], Iterator[records.Record]], str]] = {
    "node": (records.nodes, "No nodes in the system"),
    "job": (records.jobs, "No jobs in the system"),
    "partition": (records.partitions, "No partitions in the system"),
    "reservation": (records.reservations, "No reservations in the system"),
    "topology": (records.switches, "No topology information available"),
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
    try:
        names = NodeSet(given.get("nodename", ""), resolver=RESOLVER_NOGROUP)
    except NodeSetException:
        return failure(_BAD_NAME)

    controller, error = call.world.controller, None if names else _BAD_NAME
    for node in map(controller.nodes.get, names):
        if node is None:
            error = _BAD_NAME
        elif state == "DRAIN":
            controller.drain(node, Reason(text, call.user, call.world.now))
        elif state == "UNDRAIN":
            controller.undrain(node)
        elif not controller.resume(node):
            error = _BAD_STATE
    return failure(error) if error else Answer()


_KEYWORDS: dict[str, Callable[[Call, list[str]], Answer]] = {
    "ping": lambda call, args: Answer(f"Slurmctld(primary) at {LOGIN} is UP\n"),
    "show": _show,
    "update": _update,
}
