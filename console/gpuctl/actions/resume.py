"""Resume: put nodes back in service, unless they show a critical fault."""

from gpuctl.actions.checks import health_check, owner_check
from gpuctl.actions.claim import is_out
from gpuctl.actions.context import Context
from gpuctl.actions.plan import Action, Part, Proposal
from gpuctl.actions.service import resume_step


class Resume(Action, frozen=True, tag="resume"):
    verb = "Resume"

    nodes: tuple[str, ...]

    @property
    def targets(self) -> tuple[str, ...]:
        return self.nodes

    async def propose(self, context: Context) -> Proposal:
        looked_at = [node.name for node in await context.scheduled(self.nodes) if is_out(node)]
        snapshot = await context.cluster.monitor.once(looked_at, samples=1)
        # Looking at the nodes takes seconds, in which somebody may have claimed one.
        nodes = await context.scheduled(self.nodes)
        out = [node for node in nodes if is_out(node)]
        return Proposal(
            checks=tuple(
                check
                for node in out
                for check in (owner_check(node, context), health_check(snapshot, node.name))
            ),
            parts=tuple(
                Part(node.name, (resume_step(context, node),))
                if is_out(node)
                else Part(node.name, note=f"already in service, {node.state}")
                for node in nodes
            ),
            effect="Waiting jobs may start there at once." if out else "",
        )
