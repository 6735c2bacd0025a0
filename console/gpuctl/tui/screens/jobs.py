"""The Jobs tab."""

from functools import partial

from textual.app import ComposeResult

from gpuctl.tui.panes import ListPane
from gpuctl.tui.view import View
from gpuctl.views.pages import absence
from gpuctl.views.pages.drawings import percent_bar
from gpuctl.views.tables.jobs import JOBS


class JobsTab(View):
    def compose(self) -> ComposeResult:
        empty = partial(absence.of_schedule, otherwise="No job is running or waiting.")
        yield ListPane("Jobs", JOBS, empty, percent_bar(JOBS.column("util_pct"), priority=4))
