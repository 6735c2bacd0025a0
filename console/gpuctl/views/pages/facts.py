"""Labelled values, in two columns where they fit."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from gpuctl.model.text import one_line
from gpuctl.views import look, units
from gpuctl_widgets.columns import fitted

T = TypeVar("T")
Fact = tuple[str, Text | str | None]
"""A label and a value. One whose value is `None` is left out."""

MAX_VALUE_LENGTH = 2000
_MARGIN = re.compile(r"^(\d\d:\d\d:\d\d)? *")


def said(text: str, style: str = look.PLAIN) -> Text:
    """Any text, the cluster's included, as it is safe to draw."""
    if len(text) > MAX_VALUE_LENGTH:
        text = text[:MAX_VALUE_LENGTH] + "…"
    return Text(one_line(text), style)


def shown(value: T | None, show: Callable[[T], str] = str, *, old: bool = False) -> Text:
    """A value that looks missing or old when it is."""
    if value is None:
        return Text(look.MISSING, look.FAINT)
    return said(look.OLD + show(value), look.FAINT) if old else said(show(value))


def aside(main: Text, note: str | None) -> Text:
    return Text.assemble(main, " ", said(note, look.FAINT)) if note else main


def ago(now: float, at: float | None) -> str | None:
    return None if at is None else f"{units.span(now - at)} ago"


class Lines:
    """Lines that keep their indent, and any time before it, clear when they wrap."""

    def __init__(self, lines: Iterable[Text]) -> None:
        self._lines = list(lines)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        for line in self._lines:
            indent = min(len(line) - len(_MARGIN.sub("", line.plain)), options.max_width // 2)
            if line.cell_len <= options.max_width:
                yield line
                continue
            for at, part in enumerate(
                line[indent:].wrap(console, max(1, options.max_width - indent - 2), overflow="fold")
            ):
                yield Text.assemble(" " * (indent + 2) if at else line[:indent], part)


class Tail:
    """Its head, and as many of the last lines as its pane has room for."""

    def __init__(self, head: Iterable[Text], lines: Sequence[Text]) -> None:
        self._head = Lines(head)
        self._lines = lines

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        yield from (head := list(self._head.__rich_console__(console, options)))
        room = max(1, (options.height or len(head) + len(self._lines)) - len(head))
        yield from list(Lines(self._lines[-room:]).__rich_console__(console, options))[-room:]


class Facts:
    def __init__(self, facts: Iterable[Fact], *, paired: bool = True, label_style: str = look.FAINT) -> None:
        self._label_style = label_style
        self._paired = paired
        self._facts = [
            (label, said(value) if isinstance(value, str) else value)
            for label, value in facts
            if value is not None
        ]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = options.max_width
        margin = min(width // 2, max((len(label) for label, _ in self._facts), default=0) + 2)
        half = width // 2 if self._paired else 0
        left: Text | None = None
        for label, value in self._facts:
            head = fitted(Text(label, self._label_style), margin)
            short = margin + value.cell_len + 2 <= half
            if left is not None:
                yield Text.assemble(fitted(left, half), head, value) if short else left
                left = None
                if short:
                    continue
            if short:
                left = Text.assemble(head, value)
                continue
            for line in value.wrap(console, max(1, width - margin), overflow="fold"):
                yield Text.assemble(head, line)
                head = Text(" " * margin)
        if left is not None:
            yield left
