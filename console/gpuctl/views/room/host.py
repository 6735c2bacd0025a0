"""What a node's page says about its power, air, memory and cloud."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from gpuctl.model.node import Node
from gpuctl.model.snapshot import Snapshot
from gpuctl.model.text import counted
from gpuctl.views import look, units
from gpuctl.views.pages import absence
from gpuctl.views.pages.facts import Fact, Facts, ago, aside, said, shown
from gpuctl.views.totals import gpu_values, total

MAX_EVENTS = 8

_PROVIDERS = {"google": "Google Cloud", "aws": "AWS"}


def host_section(snapshot: Snapshot, node: Node) -> RenderableType:
    if snapshot.age_s(node) is None:
        return said(absence.on_node(node, "Not read yet."), look.FAINT)
    events = [
        (ago(snapshot.taken_at, event.last_at) or "", aside(said(event.text), _times(event.count)))
        for event in node.report.kernel.host_events[::-1][:MAX_EVENTS]
    ]
    unseen = [f"Not read: {name.replace('_', ' ')}: {why}." for name, why in node.report.storage.gaps.items()]
    if why := node.report.chassis.gaps.get("chassis"):
        unseen.append(f"Not read: sensors: {why}.")
    return Group(
        Facts([*_readings(snapshot, node), *_cloud(node)]),
        Facts(events, paired=False),
        *(said(line, look.FAINT) for line in unseen),
    )


def _times(count: int) -> str | None:
    return f"({count:,} times)" if count > 1 else None


def _readings(snapshot: Snapshot, node: Node) -> Iterator[Fact]:
    chassis, readings, old = node.report.chassis, snapshot.host(node), node.reach != "ok"

    def explained(name: str, value: Text) -> Text:
        return aside(value, f"({why})" if (why := chassis.gaps.get(name)) else None)

    yield "GPU power", shown(total(gpu_values(snapshot, "power_w", node.rows.gpus)), units.watts, old=old)
    yield "Node power", explained("node_power_w", shown(readings.node_power_w, units.watts, old=old))
    yield "Inlet air", explained("inlet_temp_c", shown(readings.inlet_temp_c, units.celsius, old=old))
    yield "Fans", explained("fans", shown(_fans(node), old=old))
    stalls = shown(readings.mem_pressure_pct, lambda share: f"{share:g}% of the time", old=old)
    yield "Memory stalls", explained("mem_pressure_pct", stalls)
    yield "OOM kills", shown(chassis.oom_kills, lambda kills: f"{kills:,} since boot", old=old)
    errors = chassis.memory_errors
    counts = f"{errors.corrected:,} corrected, {errors.uncorrected:,} uncorrected" if errors else None
    worst = f"(most in {errors.worst_module})" if errors and errors.worst_module else None
    yield (
        "RAM errors",
        explained("memory_errors", aside(shown(counts, old=old), worst)),
    )
    yield "Machine", chassis.product


def _fans(node: Node) -> str | None:
    fans = node.report.chassis.fans
    if not fans:
        return None
    speeds = sorted({fan.rpm for fan in fans if fan.rpm and not fan.failed})
    rpm = " to ".join(f"{speed:,}" for speed in dict.fromkeys(speeds[:1] + speeds[-1:]))
    failed = [f"{fan.name} failed" for fan in fans if fan.failed]
    return ", ".join(filter(None, (counted(len(fans), "fan"), rpm and f"{rpm} rpm", *failed)))


def _cloud(node: Node) -> Iterator[Fact]:
    cloud = node.report.cloud
    yield "Cloud", _PROVIDERS.get(cloud.provider or "")
    if check := cloud.health_check:
        result = Text(check.result, look.WARNING if check.result == "failed" else look.PLAIN)
        lines = () if check.result == "passed" else check.lines
        yield "Health check", aside(result, "; ".join(filter(None, (check.when, *lines))))
