"""Reads a small text file however an editor saved it."""

import codecs
from pathlib import Path

from gpuctl.model.errors import UsageError


def read_text(path: Path, what: str, max_bytes: int) -> str:
    """The text with plain newlines and spaces. `what` names the file in errors."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise UsageError(f"cannot read the {what} {path}: {error.strerror}", "Check the path") from None
    if len(data) > max_bytes:
        raise UsageError(f"the {what} {path} is larger than {max_bytes >> 20} MiB", "Check the path")
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeError:
        text = data.decode("cp1252", errors="replace")
    if "\0" in text:
        raise UsageError(f"the {what} {path} is not text", "Save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")
