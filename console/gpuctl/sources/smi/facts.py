"""The facts about one GPU, MIG device or process, and how nvidia-smi writes their values."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

from gpuctl.model.gpu import Cause
from gpuctl.model.text import one_line
from gpuctl.sources.smi.names import FACT_OF, NAMES

MAX_VALUE_CHARS = 256
NEEDS_RESET = "gpu requires reset"

_NO_VALUE: dict[str, Cause] = {
    "": "unsupported",
    "n/a": "unsupported",
    "not supported": "unsupported",
    "function not found": "unsupported",
    "requested functionality has been deprecated": "unsupported",
    "insufficient permissions": "no_permission",
    "gpu is lost": "lost",
    "unknown error": "error",
    "err!": "error",
    NEEDS_RESET: "error",
}
_UNITS = {
    "": 1, "%": 1, "c": 1, "w": 1, "mhz": 1, "x": 1,
    "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "gb/s": 10**9, "us": 1e-6, "ms": 1e-3,
}  # fmt: skip
_QUANTITY = re.compile(r"([+-]?\d{1,20}(?:[.,]\d{1,2}|\.\d{3,9})?) ?([a-z%/]{0,4})", re.ASCII)
_ADDRESS = re.compile(r"(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])")
_FLAGS = {
    **dict.fromkeys(("yes", "enabled", "active", "on", "true", "1"), True),
    **dict.fromkeys(("no", "disabled", "not active", "off", "false", "0"), False),
}
_TIMES = ("%a %b %d %H:%M:%S %Y", "%Y/%m/%d %H:%M:%S.%f")


def quantity(text: str) -> float | None:
    """In bytes, seconds and so on. With a unit that is not known, there is no value."""
    match = _QUANTITY.fullmatch(text.lower())
    if not match or match[2] not in _UNITS:
        return None
    return float(match[1].replace(",", ".")) * _UNITS[match[2]]


def is_value(text: str) -> bool:
    return _plain(text) not in _NO_VALUE


def _plain(text: str) -> str:
    return text.strip("[] ").lower()


class Facts(dict[str, str]):
    """Values as printed, by the names on the left of `NAMES`."""

    @classmethod
    def of(cls, printed: Mapping[str, str]) -> "Facts":
        facts = cls()
        for fact in {FACT_OF[name] for name in printed if name in FACT_OF}:
            values = [printed[name][:MAX_VALUE_CHARS] for name in NAMES[fact] if name in printed]
            facts[fact] = next(filter(is_value, values), values[0])
        return facts

    def take(self, later: "Facts") -> None:
        """`N/A` erases nothing, but an error does."""
        self.update(
            {
                fact: text
                for fact, text in later.items()
                if fact not in self or later.gap(fact) != "unsupported"
            }
        )

    def gap(self, fact: str) -> Cause | None:
        return _NO_VALUE.get(_plain(self[fact])) if fact in self else None

    def says(self, words: str) -> bool:
        return any(_plain(text) == words for text in self.values())

    def text(self, fact: str) -> str | None:
        return one_line(self[fact]) if is_value(self.get(fact, "")) else None

    def version(self, fact: str) -> str | None:
        """Text, never a number, without the notice that driver 610 adds."""
        match = re.match(r"\d+(?:\.\d+)+", self.get(fact, ""), re.ASCII)
        return match[0] if match else None

    def number(self, fact: str) -> float | None:
        return quantity(self.get(fact, ""))

    def whole(self, fact: str) -> int | None:
        number = self.number(fact)
        return int(number) if number is not None and 0 <= number < 1 << 63 else None

    def flag(self, fact: str) -> bool | None:
        return _FLAGS.get(self.get(fact, "").lower())

    @property
    def pci(self) -> str | None:
        match = _ADDRESS.fullmatch(self.get("pci", "").lower())
        return f"{int(match[1] or '0', 16):04x}:{match[2]}" if match else None

    @property
    def at(self) -> float | None:
        """nvidia-smi names no time zone, so this machine's is assumed."""
        for form in _TIMES:
            with suppress(ValueError, OverflowError):
                return datetime.strptime(self.get("timestamp", ""), form).timestamp()
        return None
