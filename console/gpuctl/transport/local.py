"""This machine as a host, with no SSH."""

import os
import socket
from collections.abc import Callable, Mapping, Sequence

from gpuctl.transport.capture import capture
from gpuctl.transport.child import Child, Children
from gpuctl.transport.host import Channel, Host, Result


class LocalHost:
    def __init__(self) -> None:
        self.name = socket.gethostname().partition(".")[0]
        self._children = Children()

    async def run(
        self, argv: Sequence[str], *, timeout: float, env: Mapping[str, str] | None = None
    ) -> Result:
        return await capture(self, argv, timeout, env, login_shell=False)

    async def start(self, argv: Sequence[str], on_output: Callable[[bytes], None]) -> Channel:
        child = Child(on_output)
        # `env` turns a missing command into status 127, as on any other host.
        await self._children.start(["/usr/bin/env", *(argv[1:] if argv[0] == "env" else argv)], child)
        return child

    async def close(self) -> None:
        await self._children.close()


class LocalDialer:
    """Every name leads to this machine."""

    async def open(self, hosts: Sequence[str] = ()) -> None:
        """There is nothing to log in to."""

    async def connect(self, name: str, address: str | None = None) -> Host:
        return LocalHost()

    async def shell_command(self, name: str, address: str | None = None) -> list[str]:
        return [os.environ.get("SHELL") or "/bin/sh"]

    async def close(self) -> None:
        """Each host is closed by whoever connected to it."""
