"""Commands that run as children of this process."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Callable, Sequence
from typing import cast

from gpuctl.model.errors import SourceError
from gpuctl.transport.host import STDERR_TAIL_BYTES, Result

GRACE_S = 2.0


class Child(asyncio.SubprocessProtocol):
    """A `Channel`. One that is still there GRACE_S after `close` is killed."""

    _process: asyncio.SubprocessTransport
    _stdin: asyncio.WriteTransport

    def __init__(self, on_output: Callable[[bytes], None]) -> None:
        self._on_output: Callable[[bytes], None] | None = on_output
        self._stderr = b""
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def write(self, data: bytes) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(data)

    def end_input(self) -> None:
        self._stdin.close()

    def kill(self) -> None:
        if self._process.get_returncode() is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.get_pid(), signal.SIGKILL)

    def close(self) -> None:
        self._on_output = None
        self.end_input()
        self._after_grace(self.kill)

    async def wait(self) -> Result:
        await asyncio.shield(self.ended)
        status = cast(int, self._process.get_returncode())
        return Result(status if status >= 0 else 128 - status, stderr=self._stderr)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._stderr = (self._stderr + data)[-STDERR_TAIL_BYTES:]
        elif self._on_output:
            self._on_output(data)

    def process_exited(self) -> None:
        # A child of its own may hold the pipes open for ever.
        self._after_grace(self._process.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._process.close()
        self.ended.set_result(None)

    def _after_grace(self, step: Callable[[], None]) -> None:
        timer = asyncio.get_running_loop().call_later(GRACE_S, step)
        self.ended.add_done_callback(lambda _: timer.cancel())


class Children:
    """The commands of one host, so that closing the host leaves none behind."""

    def __init__(self) -> None:
        self._running: set[Child] = set()
        self._starting = asyncio.Lock()

    async def start(self, argv: Sequence[str], child: Child) -> None:
        """A start is never broken off: asyncio would leave the pipes that it is connecting open."""
        async with self._starting:
            spawning = asyncio.ensure_future(self._spawn(argv, child))
            try:
                await asyncio.shield(spawning)
            except asyncio.CancelledError:
                with contextlib.suppress(SourceError):
                    await spawning
                    child.kill()
                    child.close()
                raise

    async def _spawn(self, argv: Sequence[str], child: Child) -> None:
        try:
            # Its own session keeps it from the terminal, and from a Ctrl-C that is meant for gpuctl.
            await asyncio.get_running_loop().subprocess_exec(lambda: child, *argv, start_new_session=True)
        except (OSError, ValueError) as error:
            raise SourceError(
                f"Cannot start a command on this machine: {error}", "Check its words, and `ulimit -a`."
            ) from None
        self._running.add(child)
        child.ended.add_done_callback(lambda _: self._running.discard(child))

    async def close(self) -> None:
        async with self._starting:
            for child in self._running:
                child.close()
        if self._running:
            # One that is stuck in the kernel outlives even SIGKILL.
            await asyncio.wait([child.ended for child in self._running], timeout=2 * GRACE_S + 1)
