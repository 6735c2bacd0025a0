"""RDMA ports that should be up and are not. Many are uncabled by design, so the node's peers decide."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from gpuctl.findings.scheduler import expected_away, standing
from gpuctl.findings.thresholds import Thresholds
from gpuctl.findings.wording import after_drain, dated, shortened, titled
from gpuctl.model.finding import Finding, PortRef, Severity
from gpuctl.model.node import Node
from gpuctl.model.port import LinkState, PortState
from gpuctl.model.snapshot import Snapshot


class _Fault(NamedTuple):
    port: PortState
    severity: Severity
    why: str


def port_findings(snapshot: Snapshot, thresholds: Thresholds) -> Iterator[Finding]:
    builds: dict[str | None, list[Node]] = {}
    for node in snapshot.nodes.values():
        if node.report.ports and (node.reach == "ok" or not expected_away(node)):
            builds.setdefault(_gpu_model(node), []).append(node)
    for nodes in builds.values():
        yield from _among_peers(nodes, thresholds)


def _gpu_model(node: Node) -> str | None:
    for gpu in node.report.gpus:
        if gpu.name:
            return gpu.name
    return None


def _among_peers(nodes: list[Node], thresholds: Thresholds) -> Iterator[Finding]:
    idle = Counter(
        (port.device, port.port, port.state)
        for node in nodes
        for port in node.report.ports
        if port.state != "active" and not port.virtual
    )
    # Leaving out at once what is uncabled everywhere keeps a calm fleet cheap.
    suspects = {
        device
        for (device, _, state), count in idle.items()
        if state == "init" or (state == "down" and (count < len(nodes) or count == 1))
    }
    if not suspects:
        return
    ports = [(node, port) for node in nodes for port in node.report.ports if port.device in suspects]
    states = Counter((port.device, port.port, port.state) for _, port in ports)
    faults: dict[str, tuple[Node, list[_Fault]]] = {}
    for node, port in ports:
        if not port.virtual and (fault := _fault(port, states, thresholds)):
            faults.setdefault(node.name, (node, []))[1].append(fault)
    for node, found in faults.values():
        yield _finding(node, found)


def _fault(
    port: PortState, states: Counter[tuple[str, int, LinkState]], thresholds: Thresholds
) -> _Fault | None:
    if port.state == "init":
        return _Fault(port, "warning", "no subnet manager has configured it")
    if port.state != "down":
        return None
    up = states[port.device, port.port, "active"]
    peers = up + states[port.device, port.port, "down"] - 1
    if peers and not up:
        return None
    was_up = port.counters.get("link_downed", 0) > 0
    if peers:
        expected = was_up or up >= thresholds.port_peer_share * peers
        return _Fault(port, "critical", f"it is up on {up:,} of {peers:,} peers") if expected else None
    if was_up:
        return _Fault(port, "critical", "it has been up before")
    return _Fault(port, "info", "it may be uncabled: there is no peer to compare with")


def _finding(node: Node, faults: list[_Fault]) -> Finding:
    sure = [fault for fault in faults if fault.severity != "info"]
    down = [fault for fault in sure if fault.port.state == "down"]
    named = down or sure or faults
    first = named[0]
    subject = f"port {first.port.key} is" if len(named) == 1 else f"{len(named)} ports are"
    if down:
        rule, state = "port-down", "down"
        step = after_drain(node, rule, "check the cable, the transceivers and the switch port")
    elif sure:
        rule, state = "port-init", "stuck in INIT"
        step = "Check that a subnet manager runs (`sminfo`) and reaches this switch."
    else:
        rule, state = "port-down", "down, maybe uncabled"
        step = "Watch the node together with its peers, to see whether theirs are up."
    lines = [
        f"{port.key} is {port.state}{f' ({port.phys_state})' if port.phys_state else ''}; {why}"
        for port, _, why in sure or faults
    ]
    finding = Finding(
        id=f"port:{node.name}",
        rule=rule,
        severity=first.severity,
        title=titled(f"{subject} {state}"),
        remedy="inspect" if sure else "watch",
        next_step=step,
        nodes=(node.name,),
        ports=tuple(PortRef(node.name, fault.port.device, fault.port.port) for fault in sure or faults),
        jobs=node.jobs if sure else (),
        evidence=shortened([*lines, *standing(node)]),
    )
    return dated(finding, node)
