"""Reads `py-spy dump --json`."""

import msgspec
from msgspec import Struct

from gpuctl.model.errors import SourceError
from gpuctl.model.stacks import Frame

MAX_FRAMES = 200


class _Frame(Struct):
    name: str
    filename: str
    line: int
    short_filename: str | None = None


class _Thread(Struct):
    pid: int
    frames: list[_Frame]
    os_thread_id: int | None = None
    thread_name: str | None = None


def dump_command(pid: int) -> tuple[str, ...]:
    """Without `--nonblocking`, py-spy would stop the process while it reads."""
    return ("py-spy", "dump", "--nonblocking", "--json", "--pid", str(pid))


def main_stack(output: bytes) -> tuple[Frame, ...]:
    try:
        threads = msgspec.json.decode(output, type=list[_Thread])
    except (ValueError, RecursionError):
        raise SourceError("py-spy's answer cannot be read") from None
    if not threads:
        raise SourceError("it runs no Python thread")
    named = (one for one in threads if one.thread_name == "MainThread" or one.os_thread_id == one.pid)
    main = next(named, threads[-1])  # The interpreter lists its newest thread first.
    return tuple(
        Frame(one.name, one.short_filename or one.filename, one.line) for one in main.frames[:MAX_FRAMES]
    )
