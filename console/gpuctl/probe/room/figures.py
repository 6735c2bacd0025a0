"""Reading long files and signed numbers, and rounding, so that a calm node has nothing new to send."""

import re

from gpuctl.probe.files import read_text

MAX_FILE_BYTES = 8 << 20

_SIGNED = re.compile(r"-?\d{1,18}")


def read_whole(path: str) -> str:
    """For the files of /proc that come a page at a time. Raises OSError."""
    with open(path, "rb") as file:
        return file.read(MAX_FILE_BYTES).decode("utf-8", "replace")


def read_number(path: str) -> "int | None":
    text = read_text(path)
    return int(text) if _SIGNED.fullmatch(text) else None


def read_celsius(path: str) -> "int | None":
    """From hwmon's thousandths. Absent sensors read as absolute zero, -128 or all ones."""
    value = read_number(path)
    return round(value / 1000) if value is not None and -40000 < value < 127000 else None


def rough(value: "float | None") -> "float | None":
    """Two significant digits."""
    return None if value is None else float(f"{value:.2g}")


def rough_rate(bytes_per_s: "float | None") -> "float | None":
    """The trickle of a node's own logs rounds to 0."""
    return None if bytes_per_s is None else rough(round(bytes_per_s, -5))


def unescaped(text: str) -> str:
    """The mount tables write a space as `\\040`."""
    return re.sub(r"\\([01][0-7]{2})", lambda code: chr(int(code.group(1), 8)), text)
