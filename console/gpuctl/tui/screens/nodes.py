"""The Nodes tab."""

from textual.app import ComposeResult

from gpuctl.tui.panes import ListPane
from gpuctl.tui.view import View
from gpuctl.views.pages import absence
from gpuctl.views.pages.drawings import percent_bar
from gpuctl.views.tables.nodes import NODES


class NodesTab(View):
    def compose(self) -> ComposeResult:
        yield ListPane("Nodes", NODES, absence.of_nodes, percent_bar(NODES.column("util_pct")))
