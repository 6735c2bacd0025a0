"""Ports in trouble: one finding for each node, unless a switch explains them."""

from collections.abc import Iterator

from msgspec.structs import replace

from gpuctl.findings.fabric.error_limits import PORT_LIMITS
from gpuctl.findings.fabric.flaps import downs_since_boot
from gpuctl.findings.fabric.nics import missing_nics
from gpuctl.findings.fabric.node_finding import node_finding
from gpuctl.findings.fabric.port_faults import Examiner, Fault
from gpuctl.findings.fabric.rails import Rail, bare_look, peer_groups, rails_of
from gpuctl.findings.fabric.switches import Struck, blame_switches
from gpuctl.findings.thresholds import Thresholds
from gpuctl.model.finding import SEVERITY_ORDER, Finding
from gpuctl.model.node import Node
from gpuctl.model.snapshot import Snapshot

# In the order in which they name a finding.
_ADVICE = {
    "port-flapping": "reseat the cable at both ends, and replace it if the link drops again",
    "port-down": "check the cable, the transceivers and the switch port",
    "port-init": "check that a subnet manager runs (`sminfo`) and reaches this switch",
    "port-degraded": "reseat the cable so that the link trains again, and replace it if it stays slow",
    "port-errors": "clean or replace the cable and its transceivers",
    "port-config": "compare the node's network settings with a peer's",
}
_INFO_ADVICE = {
    "port-down": "watch the node together with its peers, to see whether theirs are up",
    "port-flapping": "watch the port for an hour, to see whether it still goes down",
}


def port_findings(snapshot: Snapshot, thresholds: Thresholds) -> Iterator[Finding]:
    faults: list[Struck] = []
    for peers in peer_groups(snapshot):
        short = list(missing_nics(peers))
        yield from short
        # The cards after a missing one may bear their neighbours' names.
        renamed = {finding.nodes[0] for finding in short}
        faults += _faults(snapshot, [node for node in peers if node.name not in renamed], thresholds)
        for name in sorted(renamed):
            faults += (
                one for one in _faults(snapshot, [snapshot.nodes[name]], thresholds) if _is_sure(one.fault)
            )
    blamed, faults = blame_switches(snapshot, faults, thresholds)
    yield from blamed
    by_node: dict[str, list[Fault]] = {}
    for node, fault in faults:
        by_node.setdefault(node.name, []).append(fault)
    for name, found in by_node.items():
        yield _finding(snapshot.nodes[name], found)


def _faults(snapshot: Snapshot, peers: list[Node], thresholds: Thresholds) -> Iterator[Struck]:
    rails = rails_of(peers)
    # Passing over at once what is well, or uncabled everywhere, keeps a calm fleet cheap.
    norms = {key: rail.norm(thresholds.port_peer_share) for key, rail in rails.items()}
    uncabled = {key for key, rail in rails.items() if len(peers) > 1 and _is_dark(rail)}
    for node in peers:
        logged = any(event.kind == "link_down" for event in node.report.kernel.host_events)
        expects_all = node.place.cables or node.report.cloud.provider
        for port in node.report.ports:
            key = port.device, port.port
            if port.virtual:
                continue
            quiet = not (logged or port.rises.hour or downs_since_boot(port) >= thresholds.flaps_per_day)
            if quiet and bare_look(port) == norms[key] and port.width != 1:
                continue
            if quiet and key in uncabled and not (port.has_been_up or expects_all):
                continue
            if fault := Examiner(snapshot, node, thresholds).fault(port, rails[key]):
                yield Struck(node, fault)


def _is_dark(rail: Rail) -> bool:
    return all(look.state == "down" for look in rail.looks)


def _is_sure(fault: Fault) -> bool:
    return fault.severity != "info"


def _finding(node: Node, faults: list[Fault]) -> Finding:
    faults = list(filter(_is_sure, faults)) or faults
    faults.sort(key=lambda fault: (SEVERITY_ORDER[fault.severity], list(_ADVICE).index(fault.rule)))
    first = faults[0]
    alike = sum(fault.state == first.state for fault in faults)
    name = first.port.key if first.port.rdma else first.port.device
    finding = node_finding(
        node,
        first.rule,
        first.severity,
        f"port {name} is {first.state}" if alike == 1 else f"{alike} ports are {first.state}",
        (_ADVICE if _is_sure(first) else _INFO_ADVICE)[first.rule],
        [f"{fault.port.key} {fault.why}{_far_end(node, fault)}" for fault in faults],
        ports=[fault.port for fault in faults],
    )
    if first.rule == "port-init":  # The node is not at fault, so there is nothing to drain.
        finding = replace(finding, next_step=f"{_ADVICE[first.rule].capitalize()}.")
    return replace(finding, id=f"port:{node.name}")


def _far_end(node: Node, fault: Fault) -> str:
    cable = node.place.cables.get(fault.port.key)
    return f"; its cable goes to {cable.switch} port {cable.port}" if cable else ""


def saturation_findings(node: Node, now: float, thresholds: Thresholds) -> Iterator[Finding]:
    judged = {*PORT_LIMITS, "link_downed"}
    stuck = [(port, names) for port in node.report.ports if (names := judged.intersection(port.saturated))]
    if stuck:
        finding = node_finding(
            node,
            "counter-saturated",
            "info",
            "port counters are stuck at their maximum",
            "clear them with `perfquery -R` on the node, so that new errors show",
            [
                f"{port.key}: {name} is {port.counters[name]:,}, and can rise no further"
                for port, names in stuck
                for name in sorted(names)
            ],
            ports=[port for port, _ in stuck],
        )
        yield replace(finding, blind=True)
