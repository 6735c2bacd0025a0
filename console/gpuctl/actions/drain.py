"""Drain: no new job starts on the nodes, and running ones go on."""

from gpuctl.actions.checks import owner_check
from gpuctl.actions.claim import checked_reason, claim_on, new_claim
from gpuctl.actions.context import Context
from gpuctl.actions.plan import Action, Part, Proposal, Step
from gpuctl.actions.service import drain_step
from gpuctl.actions.vacating import WaitStep, jobs_on, time_to_empty
from gpuctl.model.scheduling import ScheduledNode


class Drain(Action, frozen=True, tag="drain"):
    verb = "Drain"

    nodes: tuple[str, ...]
    reason: str
    wait_s: float | None = None

    @property
    def targets(self) -> tuple[str, ...]:
        return self.nodes

    async def propose(self, context: Context) -> Proposal:
        text = checked_reason(self.reason)
        schedule = await context.schedule()
        nodes, jobs = context.among(schedule.nodes, self.nodes), jobs_on(schedule, self.nodes)
        effect = ["Running jobs go on, and no new job starts." if jobs else "No job is running there."]
        if jobs and self.wait_s is not None:
            effect += [f"{name}: {time_to_empty(jobs_on(schedule, [name]))}" for name in self.nodes]
        return Proposal(
            checks=tuple(owner_check(node, context) for node in nodes),
            parts=tuple(self._part(context, node, text) for node in nodes),
            jobs=jobs,
            effect="\n".join(effect),
        )

    def _part(self, context: Context, node: ScheduledNode, text: str) -> Part:
        claim = claim_on(node)
        steps: list[Step] = []
        if not (claim and "drain" in node.flags and (claim.user, claim.text) == (context.user, text)):
            steps.append(drain_step(context, node, str(new_claim(node, context.user, context.id, text))))
        if self.wait_s is not None and (steps or node.state == "draining"):
            steps.append(WaitStep("wait for the jobs", node.name, self.wait_s))
        return Part(node.name, tuple(steps), None if steps else f"already {node.state}, for this reason")
