"""A GPU's page."""

from collections.abc import Iterable

from textual.widget import Widget

from gpuctl.model.snapshot import Mig, Snapshot
from gpuctl.tui.panes import ListPane, TextPane
from gpuctl.tui.view import Page
from gpuctl.views import trouble
from gpuctl.views.pages import absence
from gpuctl.views.pages.drawings import MigLayout
from gpuctl.views.pages.gpu import cause, health, identity, readings
from gpuctl.views.pages.listings import PAGE_FINDINGS, PROCESSES, ProcessRow, cut, known_jobs
from gpuctl.views.pages.node import kernel_log
from gpuctl.views.pages.traces import gpu_traces
from gpuctl.views.tables.gpus import gpu_rows
from gpuctl.views.tables.jobs import JOBS
from gpuctl.views.tables.mig import MIG_INSTANCES
from gpuctl.views.tables.nodes import NODES


class GpuPage(Page):
    def main(self) -> Iterable[Widget]:
        name, pci = self.subject.name, self.subject.pci
        self._readings, self._slices, self._health = (
            TextPane("GPU"),
            TextPane("MIG slices"),
            TextPane("Health"),
        )
        yield ListPane("Findings", cut(PAGE_FINDINGS, lambda s: trouble.gpu_findings(s, name, pci)), None)
        yield self._readings
        yield self._slices
        yield ListPane(
            "MIG instances", cut(MIG_INSTANCES, self._instances, "node", "gpu", "name", "age_s"), None
        )
        yield ListPane("Processes", cut(PROCESSES, self._processes, "node", "gpu"), self._why_no_process)
        yield ListPane(
            "Jobs",
            cut(
                JOBS,
                lambda s: known_jobs(s, g.jobs if (g := self.subject.gpu(s)) else ()),
                "reason",
                "finding",
            ),
            None,
        )
        yield ListPane("Node", cut(NODES, lambda s: [s.nodes[name]] if name in s.nodes else []), None)
        yield self._health

    def side(self) -> Iterable[Widget]:
        self._identity, self._log = TextPane("Identity"), TextPane("Kernel log")
        yield self.history
        yield self._identity
        yield self._log

    def update(self, snapshot: Snapshot) -> None:
        super().update(snapshot)
        gpu = self.subject.gpu(snapshot)
        self.show_gone(gpu is None)
        if gpu is None:
            return
        self._readings.show(readings(snapshot, gpu))
        self._slices.display = bool(gpu.state.mig_mode)
        self._slices.show(MigLayout(gpu.node, gpu.state))
        self._health.show(health(gpu))
        self._identity.show(identity(gpu))
        self._log.show(kernel_log(snapshot, gpu.node, gpu.state.pci))
        rows = [row for row in gpu_rows(gpu.node) if row.state is gpu.state]
        self.plot(gpu_traces(self.cluster.monitor.history, rows), snapshot)

    def _instances(self, snapshot: Snapshot) -> list[Mig]:
        gpu = self.subject.gpu(snapshot)
        return [mig for mig in snapshot.migs(gpu.node) if mig.gpu.pci == gpu.state.pci] if gpu else []

    def _processes(self, snapshot: Snapshot) -> list[ProcessRow]:
        gpu = self.subject.gpu(snapshot)
        return [ProcessRow(gpu.node, process) for process in gpu.processes] if gpu else []

    def _why_no_process(self, snapshot: Snapshot) -> str:
        if (gpu := self.subject.gpu(snapshot)) is None:
            return ""
        if gpu.state.status != "ok" or "processes" in gpu.state.gaps:
            return f"Not known: {cause(gpu, 'processes')}."
        return absence.on_gpus(gpu.node, "No process is using it.")
