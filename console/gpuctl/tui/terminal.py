"""Textual's driver, made to outlive its terminal.

Its own writer thread dies at the first error, and the event loop then blocks for good on the thread's queue.
"""

import asyncio
import contextlib
from collections.abc import Callable
from typing import IO, Any

from textual.app import App
from textual.drivers.linux_driver import LinuxDriver


class _Output:
    def __init__(self, file: IO[str], on_gone: Callable[[], object]) -> None:
        self.fileno = file.fileno
        self._file = file
        self._on_gone = on_gone
        self._gone = False

    def write(self, text: str) -> None:
        self._attempt(lambda: self._file.write(text))

    def flush(self) -> None:
        self._attempt(self._file.flush)

    def _attempt(self, work: Callable[[], object]) -> None:
        try:
            if not self._gone:
                work()
        except OSError:
            self._gone = True
            self._on_gone()


class Terminal(LinuxDriver):
    """The console quits when its terminal goes, even where no SIGHUP says so."""

    _file: Any

    def __init__(self, app: App[Any], **options: Any) -> None:
        super().__init__(app, **options)
        loop = asyncio.get_running_loop()
        self._file = _Output(self._file, lambda: loop.call_soon_threadsafe(app.exit))

    def run_input_thread(self) -> None:
        with contextlib.suppress(OSError):  # The next write finds that the terminal has gone.
            super().run_input_thread()
