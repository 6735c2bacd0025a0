"""A file as plain text, a block at a time, however it was compressed, encoded or coloured."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import IO, cast

from gpuctl.model.errors import UsageError

MAX_BYTES = 1 << 30
"""Of a file, and again of what it decompresses to."""
MAX_LINE_CHARS = 32 << 20  # Slurm's JSON may be one line.
BLOCK_BYTES = 256 << 10

_TOO_LARGE = (f"it holds over {MAX_BYTES >> 30} GiB", "Give a part of it, as `tail -c 500M` does")
_OPENERS: dict[bytes, Callable[[IO[bytes]], io.BufferedIOBase]] = {
    b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open, b"BZh9": bz2.open,
}  # fmt: skip
_ARCHIVES = (b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf")
_COLOURS = re.compile(r"\x1b(?:\[[0-?]{0,40}[ -/]?[@-~]|\][^\x07\x1b\n]{0,300}(?:\x07|\x1b\\)|\(B)")
_REPLACED = {"\r\r\n": "\n", "\r\n": "\n", "\r": "\n", "\xa0": " ", "\ufeff": "", "\u200b": "", "\0": ""}


class CutOff(Exception):
    """A compressed file ends early or is damaged. All before that has been given."""


def text_blocks(path: str) -> Iterator[str]:
    """Whole lines, each ended by a newline. `-` is standard input."""
    waiting: list[str] = []
    try:
        for text in _decoded(_chunks(path)):
            end = max(text.rfind("\n"), text.rfind("\r", 0, -2)) + 1
            if end:
                yield _clean("".join([*waiting, text[:end]]))
                waiting = []
            waiting.append(text[end:])
            if sum(map(len, waiting)) > MAX_LINE_CHARS:
                raise UsageError(f"it has a line of over {MAX_LINE_CHARS >> 20} MiB", "Check that it is text")
    except OSError as error:
        raise UsageError(
            error.strerror or str(error), "Give a file that you can read, or - for stdin"
        ) from None
    if last := _clean("".join(waiting)):
        yield last + "\n"


def _chunks(path: str) -> Iterator[bytes]:
    if path != "-" and Path(path).stat().st_size > MAX_BYTES:
        raise UsageError(*_TOO_LARGE)
    with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as file:
        head = cast("io.BufferedReader", file).peek(8)
        opener = next((opener for magic, opener in _OPENERS.items() if head.startswith(magic)), None)
        size = 0
        for chunk in _unpacked(opener(file)) if opener else iter(lambda: file.read(BLOCK_BYTES), b""):
            if not size and (chunk.startswith(_ARCHIVES) or chunk[257:262] == b"ustar"):
                raise UsageError("it is an archive or a workbook", "Unpack it, or save it as text")
            if (size := size + len(chunk)) > MAX_BYTES:
                raise UsageError(*_TOO_LARGE)
            yield chunk


def _unpacked(file: io.BufferedIOBase) -> Iterator[bytes]:
    """`read1`, because `read` throws away what it has when it meets the damage."""
    chunk = b""
    try:
        with file:
            while piece := file.read1(BLOCK_BYTES):
                if len(chunk := chunk + piece) >= BLOCK_BYTES:
                    yield chunk
                    chunk = b""
    except (EOFError, zlib.error, lzma.LZMAError, OSError):
        yield chunk
        raise CutOff from None
    yield chunk


def _decoded(chunks: Iterator[bytes]) -> Iterator[str]:
    first = next(chunks, b"")
    decoder = codecs.getincrementaldecoder(_encoding(first[:200]))("replace")
    yield decoder.decode(first)
    yield from map(decoder.decode, chunks)


def _encoding(head: bytes) -> str:
    """PowerShell writes UTF-16, with or without a mark."""
    for mark, name, high in ((codecs.BOM_UTF16_LE, "utf-16-le", 1), (codecs.BOM_UTF16_BE, "utf-16-be", 0)):
        if head.startswith(mark) or (
            head[high::2].count(0) > 0.4 * len(head) and 0 not in head[1 - high :: 2]
        ):
            return name
    return "utf-8"


def _clean(text: str) -> str:
    for found, plain in _REPLACED.items():
        if found[0] in text:
            text = text.replace(found, plain)
    return _COLOURS.sub("", text) if "\x1b" in text else text
