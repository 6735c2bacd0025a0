"""The console: it wires the monitor to the screens."""

import gc
from collections.abc import Sequence
from typing import ClassVar

from textual import events
from textual.app import App
from textual.binding import Binding, BindingType
from textual.filter import LineFilter

from gpuctl.monitor.cluster import Cluster
from gpuctl.tui.alerts import Alerts
from gpuctl.tui.runs import Runs
from gpuctl.tui.terminal import Terminal
from gpuctl.tui.typeahead import TypeAhead
from gpuctl.tui.workspace import Workspace
from gpuctl_widgets.charset import Charset

YOUNG_OBJECTS = 20_000


class Console(App[None]):
    TITLE = "gpuctl"
    CSS_PATH = "console.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "quit", priority=True)]

    def __init__(self, cluster: Cluster) -> None:
        # The terminal's own colours and background, so that light and dark terminals both work.
        super().__init__(Terminal, ansi_color=True)
        self.theme = "ansi-dark"
        self.animation_level = "none"
        self._cluster = cluster
        self._alerts = Alerts(cluster, self.bell)
        self.runs = Runs(cluster)
        self.typeahead = TypeAhead(self)
        self._charset = Charset(ascii_only=cluster.settings.ascii)

    def get_default_screen(self) -> Workspace:
        return Workspace(self._cluster, self.runs, self._alerts)

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), self._charset]

    async def on_event(self, event: events.Event) -> None:
        if not self.typeahead.holds(event):
            await super().on_event(event)

    def on_mount(self) -> None:
        self.run_worker(self._cluster.monitor.run(), name="monitor")

    async def on_unmount(self) -> None:
        await self.typeahead.close()

    async def attend(self) -> int:
        """Runs until the user quits or the terminal hangs up, and then sees its actions to a safe end."""
        # A full collection stalls a key press on a large fleet: skip the modules, and collect less often.
        gc.freeze()
        gc.set_threshold(YOUNG_OBJECTS)
        try:
            await self.run_async()
        finally:
            await self.runs.finish()
        return self.return_code or 0
