"""A node's page."""

from collections.abc import Callable, Iterable, Sequence

from textual.widget import Widget

from gpuctl.model.node import Node
from gpuctl.model.snapshot import Snapshot
from gpuctl.tui.panes import ListPane, TextPane
from gpuctl.tui.view import Page
from gpuctl.views.fabric.inside import inside
from gpuctl.views.listing import Row
from gpuctl.views.pages import absence
from gpuctl.views.pages.drawings import percent_bar
from gpuctl.views.pages.listings import PAGE_FINDINGS, PROCESSES, cut, known_jobs, process_rows
from gpuctl.views.pages.node import kernel_log, summary, system
from gpuctl.views.pages.traces import gpu_traces, host_traces
from gpuctl.views.room.host import host_section
from gpuctl.views.room.storage import DISKS, MOUNTS, disk_rows, mount_rows
from gpuctl.views.tables.gpus import GPUS, gpu_rows
from gpuctl.views.tables.jobs import JOBS
from gpuctl.views.tables.ports import PORTS, port_rows


class NodePage(Page):
    def main(self) -> Iterable[Widget]:
        name = self.subject.name
        self._summary, self._log, self._system = TextPane("Node"), TextPane("Kernel log"), TextPane("System")
        self._inside, self._host = TextPane("Inside"), TextPane("Host")
        yield ListPane("Findings", cut(PAGE_FINDINGS, lambda snapshot: snapshot.node_findings(name)), None)
        yield self._summary
        yield ListPane(
            "GPUs",
            cut(GPUS, self._rows(gpu_rows), "node", "age_s"),
            self._why(absence.on_gpus, "It reports no GPU."),
            percent_bar(GPUS.column("util_pct")),
        )
        yield ListPane(
            "Jobs",
            cut(
                JOBS,
                lambda s: known_jobs(s, s.nodes[name].jobs if name in s.nodes else ()),
                "reason",
                "finding",
            ),
            lambda snapshot: absence.of_schedule(snapshot, "No job runs here."),
        )
        yield ListPane(
            "Processes",
            cut(PROCESSES, self._rows(lambda node: process_rows([node], lambda _: True)), "node"),
            self._why(absence.on_gpus, "No process was seen on its GPUs."),
        )
        yield from (self._log, self._inside, self._host, self._system)

    def side(self) -> Iterable[Widget]:
        yield self.history
        yield ListPane(
            "Ports",
            cut(PORTS, self._rows(port_rows), "node", "switch", "job", "age_s", "finding"),
            self._why(absence.on_node, "It reports no port."),
        )
        yield ListPane("File systems", cut(MOUNTS, self._rows(mount_rows), "node"), None)
        yield ListPane("Disks", cut(DISKS, self._rows(disk_rows), "node"), None)

    def update(self, snapshot: Snapshot) -> None:
        super().update(snapshot)
        node = snapshot.nodes.get(self.subject.name)
        self.show_gone(node is None)
        if node is None:
            return
        history = self.cluster.monitor.history
        self._summary.show(summary(snapshot, node))
        self._inside.show(inside(snapshot, node))
        self._system.show(system(snapshot, node))
        self._host.show(host_section(snapshot, node))
        self._log.show(kernel_log(snapshot, node))
        self.plot(gpu_traces(history, gpu_rows(node)) + host_traces(history, [node]), snapshot)

    def _rows(self, of: Callable[[Node], Sequence[Row]]) -> Callable[[Snapshot], Sequence[Row]]:
        return lambda snapshot: of(node) if (node := snapshot.nodes.get(self.subject.name)) else ()

    def _why(self, of: Callable[[Node, str], str], otherwise: str) -> Callable[[Snapshot], str]:
        return lambda snapshot: of(node, otherwise) if (node := snapshot.nodes.get(self.subject.name)) else ""
