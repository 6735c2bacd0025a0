"""A job's page."""

from collections.abc import Iterable

from textual.widget import Widget

from gpuctl.model.node import Node
from gpuctl.model.scheduling import ON_NODES
from gpuctl.model.snapshot import Snapshot
from gpuctl.tui.panes import ListPane, TextPane
from gpuctl.tui.view import Page
from gpuctl.views.fabric.placement import placement
from gpuctl.views.pages import absence
from gpuctl.views.pages.drawings import percent_bar
from gpuctl.views.pages.job import summary
from gpuctl.views.pages.listings import PAGE_FINDINGS, PROCESSES, ProcessRow, cut, process_rows
from gpuctl.views.pages.traces import gpu_traces, host_traces
from gpuctl.views.tables.gpus import GPUS, GpuRow, gpu_rows
from gpuctl.views.tables.nodes import NODES


class JobPage(Page):
    """Its nodes and GPUs come from the nodes' side, so a job that no scheduler lists has them too."""

    def main(self) -> Iterable[Widget]:
        self._summary, self._placement = TextPane("Job"), TextPane("Placement")
        yield ListPane(
            "Findings", cut(PAGE_FINDINGS, lambda s: s.job_findings(self.subject.name), "hurts", "gpus"), None
        )
        yield self._summary
        yield self._placement
        gpus = cut(GPUS, self._gpus, "job", "user")
        yield ListPane("GPUs", gpus, self._why_no_gpu, percent_bar(GPUS.column("util_pct")))
        yield ListPane("Processes", cut(PROCESSES, self._processes, "job", "user"), None)

    def side(self) -> Iterable[Widget]:
        yield self.history
        yield ListPane("Nodes", cut(NODES, self._members, "job", "user"), None)

    def update(self, snapshot: Snapshot) -> None:
        super().update(snapshot)
        if job := snapshot.jobs.get(self.subject.name):
            self._summary.show(summary(snapshot, job))
        else:
            self._summary.say(absence.of_job(snapshot))
        self._placement.display = bool(job and len(job.nodes) > 1)
        if job and self._placement.display:
            self._placement.show(placement(snapshot, job))
        history, nodes = self.cluster.monitor.history, self._members(snapshot)
        gpus = self._gpus(snapshot)
        self.history.display = bool(gpus)
        self.plot(gpu_traces(history, gpus) + host_traces(history, nodes), snapshot)

    def _members(self, snapshot: Snapshot) -> list[Node]:
        return [node for node in snapshot.nodes.values() if self.subject.name in node.jobs]

    def _gpus(self, snapshot: Snapshot) -> list[GpuRow]:
        """Those with a finding come first."""
        flagged = {
            (gpu.node, gpu.pci) for one in snapshot.job_findings(self.subject.name) for gpu in one.gpus
        }
        rows = (
            row for node in self._members(snapshot) for row in gpu_rows(node) if self.subject.name in row.jobs
        )
        return sorted(rows, key=lambda row: (row.node.name, row.state.pci) not in flagged)

    def _processes(self, snapshot: Snapshot) -> list[ProcessRow]:
        return process_rows(self._members(snapshot), lambda process: process.job == self.subject.name)

    def _why_no_gpu(self, snapshot: Snapshot) -> str:
        job = snapshot.jobs.get(self.subject.name)
        if job and job.state not in ON_NODES:
            return f"It is {job.state}, so it holds no GPU."
        if job and job.gpus_total == 0:
            return "It asked for no GPU."
        why = next(filter(None, map(absence.unread, self._members(snapshot))), None)
        return f"Its GPUs are not known. {why}" if why else "No GPU is known to be its own."
