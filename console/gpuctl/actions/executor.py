"""Makes plans and carries them out. Nothing else changes a cluster."""

import asyncio
import socket
import time
from collections.abc import Callable, Iterable

import msgspec
from msgspec.structs import replace

from gpuctl.actions.checks import forceable
from gpuctl.actions.context import Context, engineer
from gpuctl.actions.outcome import Outcome, refused
from gpuctl.actions.plan import Action, Check, Plan, Proposal
from gpuctl.actions.run import Run
from gpuctl.model.errors import GpuctlError, UsageError
from gpuctl.model.hostlist import fold
from gpuctl.monitor.cluster import Cluster
from gpuctl.store.journal import Journal, JournalError, new_id
from gpuctl.store.records import VERSION, AnyRecord, Began, TargetEnded


class Executor:
    def __init__(self, cluster: Cluster) -> None:
        self.journal = Journal(cluster.settings.state_dir)
        self._cluster = cluster

    async def prepare(self, action: Action, force: Iterable[str] = ()) -> Plan:
        """The plan to show. It changes nothing, and raises only UsageError: the rest are failed checks."""
        title = f"{action.verb} {fold(action.targets)}"
        return await self._proposed(
            Plan(new_id(), title, self._cluster.name, action, Proposal(), forceable(force))
        )

    async def execute(self, plan: Plan, on_record: Callable[[AnyRecord], None] = lambda _: None) -> Outcome:
        """Check again, then act. If cancelled, it ends the present step and returns as `stopped`."""
        if plan.refusals:
            return refused(plan, *plan.refusals)
        if self._cluster.settings.dry_run:
            return Outcome(plan, "dry_run")
        fresh = await self._proposed(plan)
        if fresh.refusals:
            return refused(fresh, *fresh.refusals)
        if not fresh.changes_something:
            parts = fresh.proposal.parts
            verdicts = (
                TargetEnded(part.target, "unchanged", part.note or "", at=time.time()) for part in parts
            )
            return Outcome(fresh, "done", tuple(verdicts))
        if _substance(fresh) != _substance(plan):
            return refused(
                fresh, Check("changed", False, "the cluster changed since the preview; look again")
            )
        try:
            writer = self.journal.begin(_began(fresh))
        except JournalError as error:
            if "journal" not in plan.forced:
                return refused(fresh, Check("journal", False, str(error)))
            run = Run(fresh, Context(self._cluster, plan.id), None, on_record, str(error))
        else:
            run = Run(fresh, Context(self._cluster, plan.id), writer, on_record)
        task = asyncio.create_task(run.to_the_end())
        while not task.done():
            try:
                await asyncio.shield(task)
            except asyncio.CancelledError:
                run.stop()
        self._cluster.monitor.refresh()
        return task.result()

    async def _proposed(self, plan: Plan) -> Plan:
        settings, count = self._cluster.settings, len(plan.action.targets)
        if count > settings.max_nodes:
            detail = f"{count:,} nodes is more than {settings.max_nodes}; raise --max-nodes if you mean it"
            return replace(plan, proposal=Proposal((Check("max-nodes", False, detail),)))
        try:
            proposal = await plan.action.propose(Context(self._cluster, plan.id))
        except UsageError:
            raise
        except GpuctlError as error:
            proposal = Proposal((Check("scheduler", False, str(error)),))
        if settings.read_only:
            check = Check("read-only", False, "this cluster is read-only, by --read-only or the config")
            proposal = replace(proposal, checks=(check, *proposal.checks))
        return replace(plan, proposal=proposal)


def _substance(plan: Plan) -> object:
    """What the engineer agreed to: the commands, and the very failures that were forced."""
    commands = [(part.target, step.commands) for part in plan.proposal.parts for step in part.steps]
    return commands, [check for check in plan.proposal.checks if not check.passed]


def _began(plan: Plan) -> Began:
    return Began(
        at=time.time(),
        version=VERSION,
        id=plan.id,
        user=engineer(),
        host=socket.gethostname(),
        cluster=plan.cluster,
        title=plan.title,
        action=msgspec.to_builtins(plan.action),
        targets=plan.action.targets,
        jobs=tuple(job.id for job in plan.proposal.jobs),
        forced=tuple(sorted({check.name for check in plan.proposal.checks if not check.passed})),
    )
