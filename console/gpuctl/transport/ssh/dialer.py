"""The way in to hosts over SSH."""

from collections.abc import Sequence

from gpuctl.config.settings import Settings
from gpuctl.model.errors import GpuctlError
from gpuctl.transport.endpoint import FixedEndpoint
from gpuctl.transport.host import Host
from gpuctl.transport.ssh.pace import Pace


class SshDialer:
    def __init__(self, settings: Settings, endpoint: FixedEndpoint | None = None) -> None:
        from gpuctl.transport.ssh.fixed import FixedLogins

        self._fixed = FixedLogins(endpoint, settings.timeout) if endpoint else None
        self._pace = Pace()

    async def open(self, hosts: Sequence[str] = ()) -> None:
        """A fixed endpoint has no jump host."""

    async def connect(self, name: str, address: str | None = None) -> Host:
        if self._fixed is None:
            raise GpuctlError("Only a fixed endpoint can be dialled")
        async with self._pace.turn() as turn:
            turn.answered()
            return await self._fixed.connect(name)

    async def shell_command(self, name: str, address: str | None = None) -> list[str]:
        raise GpuctlError(f"{name} has no shell")

    async def close(self) -> None:
        """Each host is closed by whoever connected to it."""
