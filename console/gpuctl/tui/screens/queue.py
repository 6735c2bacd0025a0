"""The queue and the teams."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

from textual.widget import Widget

from gpuctl.model.scheduling import ON_NODES, Job
from gpuctl.model.snapshot import Snapshot
from gpuctl.tui.panes import ListPane
from gpuctl.tui.subject import Subject
from gpuctl.tui.view import Page
from gpuctl.views.listing import Listing
from gpuctl.views.pages.listings import cut
from gpuctl.views.queue.free import FREE
from gpuctl.views.queue.tables import ACCOUNTS, PARTITIONS, USERS
from gpuctl.views.queue.usage import Usage
from gpuctl.views.tables.jobs import JOBS
from gpuctl_widgets.table import Table

RECOUNT_S = 5.0


def _why_empty(snapshot: Snapshot) -> str:
    if (source := snapshot.scheduler_source) is None:
        return "These come from a scheduler, and there is none."
    return "There are none with GPUs." if source.read_at else "The scheduler has not answered."


class QueuePage(Page):
    """Enter on a partition, an account or a user lists its jobs."""

    _chosen: tuple[Listing[Usage], Hashable] | None = None
    _counted_at = 0.0

    def main(self) -> Iterable[Widget]:
        self._usage: dict[str, list[Usage]] = {}
        jobs = cut(JOBS, self._listed, "power_w", "left_s", "node", "finding")
        self._jobs = ListPane("Waiting for GPUs", jobs, _why_empty)
        yield self._pane("Partitions", PARTITIONS)
        yield ListPane("Free GPUs, by the largest job that fits", FREE, _why_empty)
        yield self._pane("Accounts", ACCOUNTS)

    def side(self) -> Iterable[Widget]:
        yield self._pane("Users", USERS)
        yield self._jobs

    def first_pane(self) -> Widget:
        return self.panes[0]

    @property
    def subjects(self) -> list[Subject]:
        """A team is nothing to act on."""
        return super().subjects if self.table is self._jobs and self._jobs.count else []

    def update(self, snapshot: Snapshot) -> None:
        """Counting walks every GPU, so it is not done on every beat."""
        if abs(snapshot.taken_at - self._counted_at) >= RECOUNT_S or not self._usage[PARTITIONS.name]:
            self._counted_at = snapshot.taken_at
            self._usage = {one.name: list(one.rows(snapshot)) for one in (PARTITIONS, ACCOUNTS, USERS)}
        super().update(snapshot)

    def on_table_opened(self, message: Table.Opened) -> None:
        pane = message.table
        if pane is self._jobs:
            return
        message.prevent_default()
        if isinstance(pane, ListPane) and isinstance(row := pane.row, Usage):
            self._chosen = pane.listing, message.key
            self._jobs.title = f"Jobs of {row.name}"
            self._jobs.unmark()
            self._jobs.update(self.cluster.monitor.snapshot)
            self._jobs.focus(scroll_visible=False)
            self.call_after_refresh(self._jobs.scroll_visible, animate=False)

    def _pane(self, title: str, listing: Listing[Usage]) -> ListPane[Usage]:
        self._usage[listing.name] = []
        return ListPane(title, replace(listing, rows=lambda _: self._usage[listing.name]), _why_empty)

    def _listed(self, snapshot: Snapshot) -> list[Job]:
        if self._chosen is None:
            jobs = [job for job in snapshot.jobs.values() if job.state == "pending" and job.gpus_total != 0]
            return sorted(jobs, key=lambda job: job.submitted_at or snapshot.taken_at)
        listing, key = self._chosen
        ids = (job.id for row in self._usage[listing.name] if listing.key(row) == key for job in row.jobs)
        jobs = [snapshot.jobs[one] for one in ids if one in snapshot.jobs]
        return sorted(jobs, key=lambda job: (job.state not in ON_NODES, -(job.gpus_total or 0)))
