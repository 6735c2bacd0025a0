"""How often a link went down: by the probe's own watch, by the kernel's log, or by its counters."""

from typing import Literal, NamedTuple

from gpuctl.findings.thresholds import Thresholds
from gpuctl.findings.wording import span
from gpuctl.model.node import Node
from gpuctl.model.port import FLAPS, PortState
from gpuctl.model.snapshot import Snapshot
from gpuctl.model.text import counted

DAY_S = 86400


class Flaps(NamedTuple):
    verdict: Literal["flapping", "bounced", "often"]
    evidence: str


def downs_since_boot(port: PortState) -> int:
    """A saturated count stands for an unknown number, at an unknown time."""
    downed = port.counters.get("link_downed", 255)
    return port.counters.get("carrier_down_count", 0) if downed == 255 else downed


def flaps_of(snapshot: Snapshot, node: Node, port: PortState, thresholds: Thresholds) -> Flaps | None:
    watched = port.rises.hour.get(FLAPS, 0)
    seen = f"went down {counted(watched, 'time')} within the last hour"
    if watched >= thresholds.flaps_per_hour:
        return Flaps("flapping", seen)
    if port.state == "down" and not port.has_been_up and not watched:
        return None  # A port with no cable logs that it is down whenever it is switched on.
    if logged := _logged(snapshot.taken_at, node, port, thresholds):
        return logged
    downs, often = downs_since_boot(port), None
    if downs >= thresholds.flaps_per_day and (uptime := snapshot.host(node).uptime_s) is not None:
        since_boot = f"went down {downs:,} times in the {span(uptime)} since boot"
        if uptime <= DAY_S:
            return Flaps("flapping", since_boot)
        if downs * DAY_S >= thresholds.flaps_per_day * uptime:
            often = Flaps("often", f"{since_boot}; when is not known")
    return Flaps("bounced", seen) if watched else often


def _logged(now: float, node: Node, port: PortState, thresholds: Thresholds) -> Flaps | None:
    """The log keeps only a count and its first and last time, so the count must fill a day on average."""
    for event in node.report.kernel.host_events:
        if event.kind == "link_down" and event.subject in (port.netdev, port.device):
            days = max(1.0, (now - event.at) / DAY_S)
            if now - event.last_at <= DAY_S and event.count >= thresholds.flaps_per_day * days:
                when = f"the last {span(now - event.last_at)} ago"
                return Flaps("flapping", f"went down {event.count:,} times by the kernel's log, {when}")
    return None
