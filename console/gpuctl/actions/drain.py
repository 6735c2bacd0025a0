"""Drain: no new job starts on the nodes, and running ones go on."""

from gpuctl.actions.checks import owner_check
from gpuctl.actions.claim import checked_reason, claim_on, new_claim
from gpuctl.actions.context import Context
from gpuctl.actions.plan import Action, Part, Proposal
from gpuctl.actions.service import drain_step
from gpuctl.model.scheduling import ON_NODES, ScheduledNode


class Drain(Action, frozen=True, tag="drain"):
    verb = "Drain"

    nodes: tuple[str, ...]
    reason: str

    @property
    def targets(self) -> tuple[str, ...]:
        return self.nodes

    async def propose(self, context: Context) -> Proposal:
        text = checked_reason(self.reason)
        schedule = await context.scheduler.read()
        nodes = context.among(schedule.nodes, self.nodes)
        jobs = tuple(
            job
            for job in schedule.jobs
            if job.state in ON_NODES and not set(job.nodes).isdisjoint(self.nodes)
        )
        return Proposal(
            checks=tuple(owner_check(node, context) for node in nodes),
            parts=tuple(_part(context, node, text) for node in nodes),
            jobs=jobs,
            effect="Running jobs go on, and no new job starts." if jobs else "No job is running there.",
        )


def _part(context: Context, node: ScheduledNode, text: str) -> Part:
    claim = claim_on(node)
    if claim and "drain" in node.flags and (claim.user, claim.text) == (context.user, text):
        return Part(node.name, note=f"already {node.state}, for this reason")
    return Part(node.name, (drain_step(context, node, str(new_claim(node, context.user, context.id, text))),))
