"""A demo with every fault already there, watched by a monitor, and an executor to act on it."""

import asyncio
import contextlib

from gpuctl.actions.executor import Executor
from gpuctl.config.settings import Settings
from gpuctl.demo.launch import demo_cluster
from gpuctl.demo.state.world import World
from gpuctl.monitor.cluster import open_cluster


class Bench:
    def __init__(self, cluster, world):
        self.cluster = cluster
        self.world = world
        """A twin of the simulator's as it began, which tells who was struck."""
        self.executor = Executor(cluster)

    def struck(self, fault):
        return next(one for one in self.world.incidents if one.fault.name == fault)

    async def refusals(self, action):
        return {check.name: check.detail for check in (await self.executor.prepare(action)).refusals}

    async def attempt(self, action, *force):
        return await self.executor.execute(await self.executor.prepare(action, force))

    async def do(self, action, *force):
        outcome = await self.attempt(action, *force)
        assert outcome.result == "done", (outcome.refusals, outcome.verdicts)
        return outcome

    async def printed(self, action):
        return "".join(verdict.output for verdict in (await self.attempt(action)).verdicts)

    async def look(self, *names):
        return await self.cluster.monitor.once(names, samples=1)

    async def node(self, name):
        return (await self.look(name)).nodes[name]

    async def rules(self, name):
        """Those about this node alone."""
        findings = (await self.look(name)).node_findings(name)
        return {finding.rule for finding in findings if finding.nodes == (name,)}

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not condition(snapshot := await self.look()):
                await asyncio.sleep(0.2)
        return snapshot


@contextlib.asynccontextmanager
async def bench(nodes=32, age=60, interval=0.25):
    settings = Settings(interval=interval, timeout=60)
    async with demo_cluster(settings, nodes, seed=1, age=age) as demo, open_cluster(*demo) as cluster:
        await cluster.monitor.once(samples=1)
        watching = asyncio.create_task(cluster.monitor.run())
        try:
            yield Bench(cluster, World(nodes, 1, 0))
        finally:
            watching.cancel()
            await asyncio.wait([watching])
