"""An action's page: each command with its output."""

import asyncio
from collections.abc import Iterable

from textual import work
from textual.widget import Widget

from gpuctl.model.errors import GpuctlError
from gpuctl.model.snapshot import Snapshot
from gpuctl.store.journal import Journal
from gpuctl.tui.panes import TextPane
from gpuctl.tui.view import Page
from gpuctl.views.journal import story
from gpuctl.views.pages.facts import Lines


class ActionPage(Page):
    _reading = False

    def main(self) -> Iterable[Widget]:
        self._story = TextPane("What happened")
        self._story.say("Reading the journal…")
        yield self._story

    def update(self, snapshot: Snapshot) -> None:
        if not self._reading:
            self._reading = True
            self._read()

    @work
    async def _read(self) -> None:
        try:
            entry = await asyncio.to_thread(Journal(self.cluster.settings.state_dir).entry, self.subject.name)
        except GpuctlError as error:
            self._story.say(str(error))
        else:
            self._story.show(Lines(story(entry)))
        self._reading = False
