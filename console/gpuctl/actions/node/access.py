"""One action's way in to one node."""

from collections.abc import Sequence

from gpuctl.actions.node.runner import Runner
from gpuctl.model.errors import DialError
from gpuctl.transport.host import Dialer, Host, Result


class NodeAccess:
    """It dials when first used, and again after the link was cut, as by a reboot."""

    def __init__(self, dialer: Dialer | None, name: str, address: str | None, timeout: float) -> None:
        self._dialer = dialer
        self._name = name
        self._address = address
        self._timeout = timeout
        self._host: Host | None = None
        self._runner: Runner | None = None

    async def read(self, argv: Sequence[str], timeout: float | None = None) -> Result:
        """Run a command that changes nothing. Changes go through the runner."""
        try:
            host = await self._connected()
            return await host.run(argv, timeout=timeout or self._timeout, env={"LC_ALL": "C"})
        except DialError:
            await self.close()
            raise

    async def runner(self) -> Runner:
        if self._runner and not self._runner.alive:
            await self.close()
        if self._runner is None:
            try:
                runner = self._runner = Runner(await self._connected(), self._timeout)
                await runner.start()
            except BaseException:
                await self.close()
                raise
            return runner
        return self._runner

    async def close(self) -> None:
        runner, host, self._runner, self._host = self._runner, self._host, None, None
        if runner:
            await runner.close()
        if host:
            await host.close()

    async def _connected(self) -> Host:
        if self._dialer is None:
            raise DialError("network", f"{self._name} is not dialled", "Leave out --no-ssh and --local")
        if self._host is None:
            self._host = await self._dialer.connect(self._name, self._address)
        return self._host
