"""What a port's page says about it."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from gpuctl.findings.fabric.error_limits import PORT_LIMITS
from gpuctl.model.a3 import a3_of
from gpuctl.model.history import History
from gpuctl.model.node import Node
from gpuctl.model.port import FLAPS, HOUR_S, MINUTE_S, PortState
from gpuctl.model.snapshot import Port, Snapshot
from gpuctl.model.text import counted
from gpuctl.views import look, units
from gpuctl.views.listing import number
from gpuctl.views.pages.facts import Fact, Facts, aside, said, shown
from gpuctl_widgets.plots import Trace

_KINDS = {"infiniband": "InfiniBand", "roce": "RoCE", "efa": "EFA", "gvnic": "gVNIC", "ethernet": "Ethernet"}


def kind_name(node: Node, port: PortState) -> str | None:
    if port.kind == "gvnic" and (a3 := a3_of(node)) and not a3.roce_ports:
        return f"gVNIC ({a3.network})"
    return _KINDS.get(port.kind or "")


def summary(snapshot: Snapshot, port: Port) -> Facts:
    node, state, readings = port.node, port.state, port.readings
    old, cable = node.reach != "ok", node.place.cables.get(state.key)
    lanes = f"({state.width}X)" if state.width and state.link_layer == "infiniband" else None
    interface = [f"MTU {state.mtu}" if state.mtu else "", "down" if state.netdev_up is False else ""]
    return Facts(
        [
            ("State", aside(shown(state.state, old=old), state.phys_state and f"({state.phys_state})")),
            ("Kind", kind_name(node, state)),
            ("Rate", aside(shown(state.rate_gbps, units.gigabits, old=old), lanes)),
            ("Switch", f"{cable.switch} port {cable.port}" if cable else node.switch),
            ("Sends", shown(readings.tx_bytes_per_s, units.rate, old=old)),
            ("Receives", shown(readings.rx_bytes_per_s, units.rate, old=old)),
            *_congestion(port),
            ("Interface", state.netdev and ", ".join(filter(None, (state.netdev, *interface)))),
            ("PCI", state.pci),
            ("GUID", state.guid),
            ("GIDs", None if state.gids is None else _gids(state)),
            ("Firmware", state.firmware),
            ("Read", None if (age := snapshot.age_s(node)) is None else f"{units.span(age)} ago"),
        ]
    )


def _gids(state: PortState) -> str:
    return ", ".join(f"{gid.address} at {gid.index}" for gid in state.gids or ()) or "no RoCE v2 address"


def _congestion(port: Port) -> Iterator[Fact]:
    readings, old = port.readings, port.node.reach != "ok"
    if port.state.kind != "roce":
        return
    if gap := port.state.pause_gap:
        yield "PFC", said(f"not checked: {gap}", look.FAINT)
    else:
        yield "Paused", aside(shown(readings.paused_pct, units.percent, old=old), "by its switch")
        yield "Pausing", aside(shown(readings.pausing_pct, units.percent, old=old), "its switch")
    yield "CNPs", aside(shown(readings.cnp_per_s, units.whole, old=old), "a second")
    yield "ECN marks", aside(shown(readings.ecn_per_s, units.whole, old=old), "a second")


def errors(port: Port) -> RenderableType:
    state = port.state
    table = Table("COUNTER", box=None, header_style=look.FAINT, pad_edge=False)
    for heading in ("TOTAL", "LAST MINUTE", "LAST HOUR", "LIMIT"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_row("link drops", "", _risen(state, FLAPS, MINUTE_S), _risen(state, FLAPS, HOUR_S))
    raised = {name: count for name, count in state.counters.items() if count or name in state.rises.hour}
    for name, count in raised.items():
        limit = PORT_LIMITS.get(name)
        windows = [
            _risen(state, name, window) if _is_tallied(name) else Text() for window in (MINUTE_S, HOUR_S)
        ]
        if name in state.saturated:
            windows = [Text("saturated", look.WARNING)] * 2
        table.add_row(
            said(name), units.whole(count), *windows, f"{limit.most:,}/{limit.window}" if limit else ""
        )
    zeros = len(state.counters) - len(raised)
    notes = [
        f"{counted(zeros, 'counter')} at 0." if zeros else "" if state.counters else "No counter can be read."
    ]
    if state.rises.watched_s < HOUR_S:
        notes.append(f"Watched for less than {'an hour' if state.rises.watched_s else 'a minute'}.")
    if port.node.reach != "ok":
        notes.append("This is the last known state.")
    return Group(table, Text(" ".join(filter(None, notes)), look.FAINT))


def _is_tallied(name: str) -> bool:
    return name not in ("link_downed", "carrier_down_count")


def _risen(state: PortState, name: str, window_s: int) -> Text:
    count = state.rises.within(window_s).get(name, 0 if state.rises.watched_s >= window_s else None)
    return Text("not checked", look.FAINT) if count is None else Text(units.whole(count))


def port_traces(history: History, port: Port) -> list[Trace]:
    top = port.state.rate_gbps and port.state.rate_gbps * 1e9 / 8
    traces = []
    for label, reading in (("sends", "tx_bytes_per_s"), ("receives", "rx_bytes_per_s")):
        times, values = history.port.points(reading, [port.row])
        latest = shown(number(values[-1, 0]) if len(values) else None, units.rate)
        traces.append(Trace(label, times, values[:, 0], latest, units.rate, top))
    return traces
