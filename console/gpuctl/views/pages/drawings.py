"""Columns that only a screen has: they are drawn to the width that they get."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from gpuctl.model.gpu import GpuState, MigInstance
from gpuctl.model.node import Node
from gpuctl.model.snapshot import Snapshot
from gpuctl.model.text import one_line
from gpuctl.views import look
from gpuctl.views.listing import Column, Row
from gpuctl.views.tables.gpus import GpuRow
from gpuctl_widgets.bars import bar
from gpuctl_widgets.columns import Heading
from gpuctl_widgets.slices import Slice, slices


@dataclass(frozen=True)
class Drawing(Generic[Row]):
    after: str
    """The name of the column on its left."""
    heading: Heading
    draw: Callable[[Snapshot, Row, int], Text]


def percent_bar(column: Column[Any], priority: int = 3) -> Drawing[Any]:
    def draw(snapshot: Snapshot, row: Any, width: int) -> Text:
        value = column.value(snapshot, row)
        old = column.old is not None and column.old(snapshot, row)
        return bar(
            value / 100 if isinstance(value, int | float) else None, width, look.FAINT if old else look.ACCENT
        )

    return Drawing(column.name, Heading("", priority=priority, width=10), draw)


def link_map(node: Node, gpu: GpuState) -> Text:
    """A character for each NVLink."""
    live = node.reach == "ok"
    inks = {True: ("•", look.ACCENT if live else look.FAINT), False: ("x", "bold"), None: ("?", look.FAINT)}
    return Text.assemble(*(inks[link.up] for link in gpu.nvlinks))


def mig_layout(node: Node, gpu: GpuState, width: int) -> Text:
    """The GPU's instances to scale. Where their places are not known, they are only named."""
    instances = {instance.gi: instance for instance in gpu.mig}.values()
    if not instances:
        return Text("MIG is on, with no instances", look.FAINT)
    if not gpu.mig_slices or any(instance.size is None for instance in instances):
        return Text(one_line(" ".join(f"[{instance.profile}]" for instance in instances)))
    parts, end = [], 0
    for instance in instances:
        parts.append(_slice(node, gpu, instance, instance.start if placed(gpu) else None, end))
        end += parts[-1].size
    drawn = slices(parts, gpu.mig_slices, width)
    return drawn if node.reach == "ok" else Text(drawn.plain, look.FAINT)


@dataclass(frozen=True)
class MigLayout:
    node: Node
    gpu: GpuState

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield mig_layout(self.node, self.gpu, options.max_width)
        if not placed(self.gpu):
            yield Text("The driver does not tell this user where the instances sit.", look.FAINT)


def placed(gpu: GpuState) -> bool:
    """Whether the driver told where the instances sit. If not, they are drawn side by side."""
    return all(instance.start is not None for instance in gpu.mig)


def _slice(node: Node, gpu: GpuState, instance: MigInstance, start: int | None, next_free: int) -> Slice:
    running = [p for p in node.report.processes if (p.pci, p.gi) == (gpu.pci, instance.gi)]
    users = ",".join(dict.fromkeys(process.user for process in running if process.user))
    profile = instance.profile.split("c.")[-1]
    short = profile.partition(".")[0]
    labels = (f"{profile} {users}", f"{short} {users}", profile, short)
    return Slice(
        next_free if start is None else start,
        instance.size or 1,
        tuple(one_line(label.strip()) for label in labels[0 if users else 2 :]),
        busy=bool(running),
    )


MIG_LAYOUT = Drawing[GpuRow](
    "name",
    Heading("SLICES", least=48, width=112),
    lambda _, row, width: mig_layout(row.node, row.state, width),
)
LINK_MAP = Drawing[GpuRow](
    "links_up", Heading("LINKS", priority=1, width=18), lambda _, row, __: link_map(row.node, row.state)
)
