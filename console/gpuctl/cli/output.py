"""Data goes to stdout, and messages to stderr."""

import contextlib
import re
import sys
from collections.abc import Iterable, Iterator

import msgspec
from rich.console import Console
from rich.text import Text

from gpuctl.model.text import one_line
from gpuctl.views.look import to_ascii

# JSON leaves these as they are, and a terminal would act on them.
_CONTROLS = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_NOT_ASCII = re.compile("[^\x00-\x7e]")


class Output:
    def __init__(self, *, ascii_only: bool = False) -> None:
        self._out = Console(highlight=False, soft_wrap=True)
        self._err = Console(highlight=False, soft_wrap=True, stderr=True)
        self._ascii = ascii_only or not self._out.encoding.startswith("utf")

    @property
    def width(self) -> int | None:
        """`None` in a pipe."""
        return self._out.width if sys.stdout.isatty() else None

    def lines(self, lines: Iterable[Text]) -> None:
        self._print(self._out, lines)

    def messages(self, lines: Iterable[Text]) -> None:
        with contextlib.suppress(OSError):  # A terminal that hung up must not stop an action.
            self._print(self._err, lines)

    def say(self, message: str) -> None:
        self.messages([Text(f"gpuctl: {one_line(message)}")])

    def json(self, document: object) -> None:
        text = msgspec.json.format(msgspec.json.encode(document), indent=2).decode()
        print((_NOT_ASCII if self._ascii else _CONTROLS).sub(_escaped, text))

    @contextlib.contextmanager
    def waiting(self, what: str) -> Iterator[None]:
        """A line that says what takes time, on a terminal only. It stays still, as ssh may be prompting."""
        shown = sys.stderr.isatty()
        if shown:
            print(f"{what}... ", end="", file=sys.stderr, flush=True)
        try:
            yield
        finally:
            if shown:
                with contextlib.suppress(OSError):
                    print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def _print(self, console: Console, lines: Iterable[Text]) -> None:
        for line in lines:
            if self._ascii:
                line = Text(to_ascii(line.plain), line.style, spans=line.spans)
            if console.is_terminal:
                console.print(line)
            else:
                print(line.plain, file=console.file)


def _escaped(match: re.Match[str]) -> str:
    units = match[0].encode("utf-16-be").hex()
    return "".join(f"\\u{units[at : at + 4]}" for at in range(0, len(units), 4))
