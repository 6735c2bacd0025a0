"""The part of a long output that fits a pane."""

from collections.abc import Iterator, Mapping, Sequence

from rich.console import Console, ConsoleOptions
from rich.text import Text

from gpuctl.sources.joblog.lines import drawn


class Window:
    """From the line at `top`, or with none, up to the last. Only lines in sight are made safe and wrapped."""

    def __init__(self, lines: Sequence[str], top: int | None, styles: Mapping[int, str]) -> None:
        self._lines = lines
        self._top = top
        self._styles = styles

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        room, count = options.height or 1, len(self._lines)
        start = max(0, count - room) if self._top is None else self._top
        rows = [
            row
            for at in range(start, min(count, start + room))
            for row in Text(drawn(self._lines[at]), self._styles.get(at, "")).wrap(
                console, max(1, options.max_width), overflow="fold"
            )
        ]
        yield from rows[-room:] if self._top is None else rows[:room]
