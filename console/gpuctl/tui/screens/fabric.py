"""The Fabric tab: RDMA ports and NVLinks, with those in trouble first."""

from functools import partial

from textual.app import ComposeResult

from gpuctl.tui.panes import ListPane
from gpuctl.tui.view import View
from gpuctl.views.pages import absence
from gpuctl.views.pages.drawings import LINK_MAP
from gpuctl.views.pages.listings import FABRIC_PORTS, NVLINKS


class FabricTab(View):
    def compose(self) -> ComposeResult:
        no_ports = partial(absence.of_readings, otherwise="No node reports an InfiniBand, RoCE or EFA port.")
        no_links = partial(absence.of_readings, otherwise="No GPU reports an NVLink.")
        yield ListPane("Ports", FABRIC_PORTS, no_ports)
        yield ListPane("NVLinks, by GPU", NVLINKS, no_links, LINK_MAP)
