"""One fault on most nodes of a switch is the switch's, and so is one finding."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from gpuctl.findings.fabric.port_faults import Fault
from gpuctl.findings.thresholds import Thresholds
from gpuctl.findings.wording import LAST_SEEN, command, shortened, titled
from gpuctl.model.finding import SEVERITY_ORDER, Finding, PortRef
from gpuctl.model.node import Node
from gpuctl.model.snapshot import Snapshot

_SYMPTOMS = {
    "port-down": "ports down",
    "port-flapping": "links dropped",
    "port-degraded": "slow links",
    "port-errors": "errors",
}


class Struck(NamedTuple):
    node: Node
    fault: Fault


def blame_switches(
    snapshot: Snapshot, faults: list[Struck], thresholds: Thresholds
) -> tuple[list[Finding], list[Struck]]:
    """The switches' findings, and the faults that none of them explains."""
    suspects: dict[tuple[str, str, str | None], list[Struck]] = defaultdict(list)
    for struck in faults:
        node, fault = struck
        if (
            fault.rule in _SYMPTOMS
            and fault.severity != "info"
            and (switch := node.switch_of(fault.port.key))
        ):
            # A scheduler's switch may stand for one on each rail, so there the rail has to match too.
            rail = None if fault.port.key in node.place.cables else fault.port.key
            suspects[switch, fault.rule, rail].append(struck)
    suspects = {key: group for key, group in suspects.items() if len(_names(group)) > 1}
    if not suspects:
        return [], faults
    attached = Counter(switch for node in snapshot.nodes.values() for switch in _switches(node))
    blamed: dict[str, list[Struck]] = defaultdict(list)
    for (switch, _, _), group in suspects.items():
        if len(_names(group)) > thresholds.switch_share * attached[switch]:
            blamed[switch] += group
    taken = {id(struck) for group in blamed.values() for struck in group}
    findings = [_finding(switch, group, attached[switch]) for switch, group in blamed.items()]
    return findings, [struck for struck in faults if id(struck) not in taken]


def _switches(node: Node) -> set[str | None]:
    return (
        {node.switch, *(cable.switch for cable in node.place.cables.values())} if node.report.ports else set()
    )


def _names(group: list[Struck]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(node.name for node, _ in group))


def _finding(switch: str, group: list[Struck], attached: int) -> Finding:
    worst = min((fault for _, fault in group), key=lambda fault: SEVERITY_ORDER[fault.severity])
    names = _names(group)
    old = all(node.reach != "ok" for node, _ in group)
    step = f"Check the power, fans and log of {switch} before any cable."
    if any(node.scheduled for node, _ in group):
        step += f" If it stays so, run `{command('drain', names)} --reason switch-fault`."
    return Finding(
        id=f"switch:{switch}",
        rule="switch-fault",
        severity=worst.severity,
        title=titled(f"switch {switch}: {_SYMPTOMS[worst.rule]} on {len(names):,} nodes") + LAST_SEEN * old,
        remedy="inspect",
        next_step=step,
        nodes=names,
        ports=tuple(PortRef(node.name, fault.port.device, fault.port.port) for node, fault in group),
        jobs=tuple(dict.fromkeys(job for node, _ in group for job in node.jobs)),
        evidence=shortened(
            [f"{len(names):,} of the {attached:,} nodes seen on {switch} have it", *_lines(group)]
        ),
    )


def _lines(group: list[Struck]) -> Iterator[str]:
    return (f"{node.name}: {fault.port.key} {fault.why}" for node, fault in group)
