"""The inside of a node: a picture of its NUMA nodes, PCIe switches, GPUs and NICs, and what they need."""

from collections.abc import Iterator
from itertools import groupby

from rich.console import Group, RenderableType
from rich.text import Text

from gpuctl.findings.fabric.gpudirect import gpudirect
from gpuctl.model.a3 import MEGA, a3_of
from gpuctl.model.interconnect import PciDevice
from gpuctl.model.node import Node
from gpuctl.model.port import HOUR_S
from gpuctl.model.snapshot import Snapshot
from gpuctl.model.text import counted
from gpuctl.views import look, units
from gpuctl.views.pages import absence
from gpuctl.views.pages.drawings import link_map
from gpuctl.views.pages.facts import Fact, Facts, aside, said
from gpuctl.views.tables.links import LINKS, LinkRow
from gpuctl_widgets.columns import fitted

_VERDICTS = {"yes": "can work", "slow": "can work, slowly", "no": "cannot work", "unknown": "not known"}


def inside(snapshot: Snapshot, node: Node) -> RenderableType:
    if not node.report.interconnect.devices:
        return said(absence.on_node(node, "Its PCI bus has not been read."), look.FAINT)
    lines = list(_picture(snapshot, node))
    if node.reach != "ok":
        lines = [
            Text("This is the last known state.", look.FAINT),
            *(Text(one.plain, look.FAINT) for one in lines),
        ]
    return Group(*lines, Text(), Facts(_needs(node), paired=False))


def _branch(device: PciDevice) -> str:
    """The topmost switch: whatever is below it reaches the rest there without the CPU."""
    if device.switches:
        return f"switch {device.switches[0].removeprefix('0000:')[:-2]}"
    return f"bridge {device.root.removeprefix('0000:')}" if device.root else "bus"


def _picture(snapshot: Snapshot, node: Node) -> Iterator[Text]:
    leaves = [one for one in node.report.interconnect.devices if one.kind in ("gpu", "nic")]
    leaves.sort(key=lambda one: (one.numa or 0, one.root or "", _branch(one), one.kind, one.pci))
    names = {one.pci: LINKS.column("device").cell(snapshot, LinkRow(node, one)) for one in leaves}
    name_width = max((name.cell_len for name in names.values()), default=0) + 2
    branch_width = max((len(_branch(one)) for one in leaves), default=0) + 1
    for numa, members in groupby(leaves, key=lambda one: one.numa):
        branches = [(label, list(below)) for label, below in groupby(members, key=_branch)]
        head = "CPU    " if numa is None else f"NUMA {numa:<2}"
        for at, (label, below) in enumerate(branches):
            for line, device in enumerate(below):
                trunk = (
                    _fork(at, len(branches)) if line == 0 else " │  " if at < len(branches) - 1 else "    "
                )
                yield Text.assemble(
                    head if at == line == 0 else " " * len(head),
                    (trunk, look.FAINT),
                    fitted(
                        said(f"{label} ".ljust(branch_width, "─") if line == 0 else "", look.FAINT),
                        branch_width,
                    ),
                    (_fork(line, len(below)), look.FAINT),
                    fitted(names[device.pci], name_width),
                    _leaf(snapshot, LinkRow(node, device)),
                    no_wrap=True,
                    overflow="ellipsis",
                )


def _fork(at: int, count: int) -> str:
    if at == 0:
        return "─┬─ " if count > 1 else "─── "
    return " ├─ " if at < count - 1 else " └─ "


def _leaf(snapshot: Snapshot, row: LinkRow) -> Text:
    parts = [fitted(LINKS.column("link").cell(snapshot, row), 9)]
    if row.gpu and row.gpu.nvlinks:
        parts.append(link_map(row.node, row.gpu))
    for port in row.node.report.ports:
        if port.pci == row.device.pci:
            parts.append(
                said(
                    units.gigabits(port.rate_gbps)
                    if port.rate_gbps and port.state == "active"
                    else port.state
                )
            )
    if counts := [f"{count:,} {name}" for name, count in (row.device.errors or {}).items() if count]:
        parts.append(said(f"AER {', '.join(counts)}", look.FAINT))
    if findings := row.findings(snapshot):
        severity = findings[0].severity
        parts.insert(1, Text(look.SEVERITY_GLYPH[severity], look.SEVERITY_STYLE[severity]))
    else:
        parts.insert(1, Text(" "))
    return Text(" ").join(parts)


def _needs(node: Node) -> Iterator[Fact]:
    facts, direct = node.report.interconnect, gpudirect(node)
    style = look.WARNING if direct.verdict == "slow" else look.PLAIN
    yield "GPUDirect", said(f"{_VERDICTS[direct.verdict]}: {'; '.join(direct.reasons)}", style)
    if switches := facts.of_kind("nvswitch"):
        sxids = sum(event.count for event in node.report.kernel.events if event.kind == "sxid")
        yield (
            "NVSwitches",
            aside(said(str(len(switches))), f"({counted(sxids, 'SXid line')})" if sxids else None),
        )
    if manager := facts.fabric_manager:
        yield (
            "Fabric Manager",
            aside(_runs(manager.running), manager.version and f"(version {manager.version})"),
        )
    if a3 := a3_of(node):
        yield "Machine", f"{a3.name}, with {a3.network} at MTU {a3.mtu}"
        if facts.datapath and not a3.roce_ports:
            yield "RxDM", aside(_runs(facts.datapath.manager_running), "(only for jobs of several nodes)")
        if facts.datapath and a3 is MEGA and facts.datapath.apertures:
            yield "Apertures", str(facts.datapath.apertures)
    yield "Not checked", said("; ".join(unseen), look.FAINT) if (unseen := unchecked(node)) else None


def _runs(running: bool | None) -> Text:
    return said({True: "runs", False: "does not run", None: "hidden from this user"}[running])


def unchecked(node: Node) -> list[str]:
    """What the fabric's rules could not judge on this node."""
    facts, ports = node.report.interconnect, node.report.ports
    gaps = list(gpudirect(node).unchecked)
    watched = min((port.rises.watched_s for port in ports), default=facts.watched_s)
    if watched < HOUR_S:
        gaps.append(f"error rates and flaps over {'an hour' if watched else 'a minute or more'}")
    if facts.devices and all(device.errors is None for device in facts.devices):
        gaps.append("AER, which its kernel does not count")
    if facts.fabric_manager and facts.fabric_manager.running is None:
        gaps.append("Fabric Manager's process, which is hidden")
    return gaps + [
        f"PFC pauses: {gap}" for gap in sorted({port.pause_gap for port in ports if port.pause_gap})
    ]
