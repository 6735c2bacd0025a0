"""A finding's page: its evidence, and the way to each GPU, node and job that it names."""

from collections.abc import Iterable

from rich.console import Group
from rich.text import Text
from textual.widget import Widget

from gpuctl.model.finding import Finding
from gpuctl.model.node import Node
from gpuctl.model.snapshot import Snapshot
from gpuctl.tui.panes import ListPane, TextPane
from gpuctl.tui.view import Page
from gpuctl.views.pages.finding import account
from gpuctl.views.pages.listings import cut, known_jobs
from gpuctl.views.pages.traces import gpu_traces, host_traces
from gpuctl.views.tables.gpus import GPUS, GpuRow, gpu_rows
from gpuctl.views.tables.jobs import JOBS
from gpuctl.views.tables.nodes import NODES
from gpuctl.views.tables.ports import PORTS, PortRow, port_rows


class FindingPage(Page):
    _finding: Finding | None = None
    """As last seen: the page outlives it."""

    def main(self) -> Iterable[Widget]:
        self._account = TextPane("Finding")
        yield self._account
        yield ListPane("GPUs", cut(GPUS, self._gpus, "finding"), None)
        yield ListPane("Ports", cut(PORTS, self._ports, "finding"), None)
        yield ListPane("Nodes", cut(NODES, self._members, "finding"), None)
        jobs = cut(
            JOBS, lambda s: known_jobs(s, self._finding.jobs if self._finding else ()), "finding", "reason"
        )
        yield ListPane("Jobs hurt", jobs, None)

    def side(self) -> Iterable[Widget]:
        yield self.history

    def update(self, snapshot: Snapshot) -> None:
        current = self.subject.finding(snapshot)
        ended = next((one for one in snapshot.ended if one.id == self.subject.name), None)
        self._finding = current or ended or self._finding
        super().update(snapshot)
        closed = [] if current else [Text("This finding has closed.", "bold")]
        self._account.show(Group(*closed, *([account(snapshot, self._finding)] if self._finding else [])))
        history, nodes = self.cluster.monitor.history, self._members(snapshot)
        gpus = self._gpus(snapshot)
        self.history.display = bool(nodes)
        everything = gpus or [gpu for node in nodes for gpu in gpu_rows(node)]
        self.plot(gpu_traces(history, everything) + ([] if gpus else host_traces(history, nodes)), snapshot)

    def _members(self, snapshot: Snapshot) -> list[Node]:
        names = self._finding.nodes if self._finding else ()
        return [snapshot.nodes[name] for name in names if name in snapshot.nodes]

    def _gpus(self, snapshot: Snapshot) -> list[GpuRow]:
        named = {(gpu.node, gpu.pci) for gpu in self._finding.gpus} if self._finding else set()
        rows = (row for node in self._members(snapshot) for row in gpu_rows(node))
        return [row for row in rows if (row.node.name, row.state.pci) in named]

    def _ports(self, snapshot: Snapshot) -> list[PortRow]:
        named = (
            {(port.node, port.device, port.port) for port in self._finding.ports} if self._finding else set()
        )
        rows = (row for node in self._members(snapshot) for row in port_rows(node))
        return [row for row in rows if (row.node.name, row.state.device, row.state.port) in named]
