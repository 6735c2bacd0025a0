"""Runs a suite as the steps of a job that holds its nodes, behind a reservation."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from gpuctl.actions.claim import is_out
from gpuctl.actions.context import Context
from gpuctl.actions.plan import Log
from gpuctl.actions.reserve import reserver_of
from gpuctl.actions.sending import sent
from gpuctl.actions.stopping import unless_stopped
from gpuctl.actions.vacating import WaitStep, jobs_on
from gpuctl.actions.validate.launch import Launch
from gpuctl.actions.validate.release import batch_of, drained_again, release
from gpuctl.model.burnin.hold import Hold
from gpuctl.model.burnin.suite import Suite
from gpuctl.model.errors import GpuctlError
from gpuctl.model.scheduling import ScheduledNode
from gpuctl.sources.slurm.batch import START_S
from gpuctl.transport.host import Channel, Host, Result

SESSIONS = 8  # sshd allows ten on a connection.
KEEPER_S = 30.0


def reason_of(node: ScheduledNode) -> str | None:
    return (node.reason or "gpuctl: it was out of service, with no reason") if is_out(node) else None


class Held:
    def __init__(self, context: Context, suite: Suite, hold: Hold, earlier: Hold | None) -> None:
        self._batch = batch = batch_of(context)
        self._suite = suite
        self._hold = hold
        self._earlier = earlier
        self._job = "JOB"
        self._sessions: dict[Host, int] = {}
        self._dialling = asyncio.Lock()
        opening = (batch.reserve(hold), batch.submit(hold), *batch.lifts(hold), *batch.drains(hold))
        self.before = tuple(map(str, opening))
        self.after = (str(batch.cancel(hold)), str(reserver_of(context).unreserve(hold.name)))

    def argv(self, launch: Launch) -> tuple[str, ...]:
        step = self._batch.step(self._job, launch.nodes, launch.ranks, self._suite.srun)
        return (*step, *launch.limit, *launch.container, *launch.program)

    @contextlib.asynccontextmanager
    async def opened(self, context: Context, log: Log) -> AsyncIterator[None]:
        hold = self._hold
        if self._earlier:
            await release(context, log, self._earlier)
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self._hang_up)
            host = await stack.enter_async_context(self._session())
            keeper = await host.start(self._batch.keeper(hold).argv, lambda _: None)
            stack.push_async_callback(self._let_go, context, log, keeper)
            await sent(context, log, self._batch.reserve(hold))
            await unless_stopped(context, self._emptied(context, log))
            self._job = (await sent(context, log, self._batch.submit(hold))).split("\n")[-1].split(";")[0]
            log.note("; ".join(["waiting for its job", *map(str, self._batch.lifts(hold))]))
            keeper.write(b"lift\n")
            try:
                await unless_stopped(context, self._started(context))
            finally:
                keeper.write(b"drain\n")
            await drained_again(context, log, hold)
            log.note(f"job {self._job} has the nodes" + "; their drains are back" * bool(hold.drained))
            yield

    async def run(self, launch: Launch, timeout: float) -> Result:
        async with self._session() as host:
            return await host.run(self.argv(launch), timeout=timeout)

    async def _emptied(self, context: Context, log: Log) -> None:
        hold = self._hold
        deadline = time.monotonic() + hold.wait_s
        busy = {name for job in jobs_on(await context.schedule(), hold.nodes) for name in job.nodes}
        for name in sorted(busy.intersection(hold.nodes)):
            await WaitStep("wait", name, deadline - time.monotonic(), drained=False).perform(context, log)
        for node in await context.scheduled(hold.nodes):
            if reason_of(node) != hold.drained.get(node.name):
                raise GpuctlError(f"{node.name} was drained or resumed meanwhile", "Look at it again")

    async def _started(self, context: Context) -> None:
        """It gives up before the keeper does."""
        deadline, pause = time.monotonic() + START_S - 10, 0.2
        while True:
            job = next((job for job in (await context.schedule()).jobs if job.id == self._job), None)
            if job and job.state == "running":
                return
            if job is None or job.state != "pending" or job.held or time.monotonic() > deadline:
                why = f"{job.raw_state} ({job.reason or 'no reason given'})" if job else "it is not listed"
                raise GpuctlError(f"job {self._job} did not start: {why}", "See the suite's key sbatch")
            await asyncio.sleep(pause := min(1.5 * pause, 5))

    async def _let_go(self, context: Context, log: Log, keeper: Channel) -> None:
        """The keeper does it, as it would if the console died. Then we look, and do what it has not."""
        keeper.end_input()
        with contextlib.suppress(TimeoutError, GpuctlError):
            async with asyncio.timeout(KEEPER_S):
                ended = await keeper.wait()
            log.ran("; ".join(self.after), ended.status == 0, ended.stderr.decode(errors="replace"))
        try:
            await release(context, log, self._hold)
        finally:
            keeper.close()

    @contextlib.asynccontextmanager
    async def _session(self) -> AsyncIterator[Host]:
        async with self._dialling:
            host = next((host for host, used in self._sessions.items() if used < SESSIONS), None)
            host = host or await self._batch.connect()
            self._sessions[host] = self._sessions.get(host, 0) + 1
        try:
            yield host
        finally:
            self._sessions[host] -= 1

    async def _hang_up(self) -> None:
        await asyncio.gather(*(host.close() for host in self._sessions))
