"""A real monitor with real probes, and what it finds as faults are planted."""

import asyncio
import contextlib
import time

from gpuctl.config.settings import Settings
from gpuctl.monitor.monitor import Monitor
from gpuctl.transport.local import LocalDialer, LocalHost

INTERVAL_S = 0.25
PATIENCE_S = 60


class _HardwareHost(LocalHost):
    def __init__(self, hardware):
        super().__init__()
        self._env = [f"{name}={value}" for name, value in hardware.env().items()]

    async def start(self, argv, on_output):
        return await super().start(["env", *self._env, *argv], on_output)


class HardwareDialer(LocalDialer):
    """More nodes than the lab has SSH hosts: each is this machine, with its own stand-in hardware."""

    def __init__(self, *hardware):
        self.hardware = {one.name: one for one in hardware}

    async def connect(self, name, address=None):
        return _HardwareHost(self.hardware[name])


class Watch:
    def __init__(self, monitor):
        self._monitor = monitor
        self._known = set()

    @property
    def snapshot(self):
        return self._monitor.snapshot

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition(self.snapshot):
            assert time.monotonic() < deadline, f"never came true: {self.snapshot.findings}"
            await asyncio.sleep(0.05)
        return self.snapshot

    async def settled(self):
        def is_read(node):
            return node.reach == "ok" and node.report.nvml.status == "ok" and node.report.interconnect.devices

        return await self.until(
            lambda snapshot: snapshot.nodes and all(map(is_read, snapshot.nodes.values()))
        )

    async def the_new_finding(self, rule, nodes=1):
        """Waits for it, and checks that no other has come since the last call."""

        def new(snapshot):
            return [one for one in snapshot.findings if one.id not in self._known and not one.blind]

        snapshot = await self.until(
            lambda s: any((one.rule, len(one.nodes)) == (rule, nodes) for one in new(s))
        )
        (finding,) = new(snapshot)
        self._known.add(finding.id)
        return finding


@contextlib.asynccontextmanager
async def watching(monitor):
    running = asyncio.create_task(monitor.run())
    try:
        watch = Watch(monitor)
        await watch.settled()
        yield watch
    finally:
        running.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await running


@contextlib.asynccontextmanager
async def watching_hardware(*hardware, **settings):
    dialer = HardwareDialer(*hardware)
    monitor = Monitor(
        Settings(interval=INTERVAL_S, timeout=PATIENCE_S, **settings), None, dialer, dialer.hardware
    )
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(monitor.close)
        yield await stack.enter_async_context(watching(monitor))
