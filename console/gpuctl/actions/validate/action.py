"""Validate: run a suite on nodes, judge each, and leave them as they were."""

import math

from gpuctl.actions.context import Context
from gpuctl.actions.plan import Action, Check, Log, Part, Proposal, Step
from gpuctl.actions.validate.campaign import Campaign
from gpuctl.actions.validate.release import Release
from gpuctl.actions.validate.siting import Siting, as_job, over_ssh
from gpuctl.config.suites import suite_named
from gpuctl.model.burnin.rounds import most_rounds
from gpuctl.model.burnin.suite import Suite
from gpuctl.model.errors import GpuctlError, UsageError
from gpuctl.model.text import counted


class SuiteStep(Step, frozen=True):
    """Each node has one, and they share the campaign. The leading one shows its commands and its undo."""

    repeats = True

    node: str
    campaign: Campaign
    leads: bool
    release: Release | None

    @property
    def commands(self) -> tuple[str, ...]:
        return self.campaign.commands if self.leads else ()

    @property
    def reverse(self) -> Action | None:
        return self.release if self.leads else None

    async def perform(self, context: Context, log: Log) -> str:
        score = await self.campaign.score(context, log, self.node)
        log.scored(score)
        if score.grade != "pass":
            raise GpuctlError(f"{score.suite}: {score.why}")
        return f"{score.suite}: {score.why}"


class Validate(Action, frozen=True, tag="validate"):
    verb = "Validate"

    nodes: tuple[str, ...]
    suite: str
    wait_s: float | None = None

    @property
    def targets(self) -> tuple[str, ...]:
        return self.nodes

    @property
    def title(self) -> str:
        return f"{super().title} with {self.suite}"

    async def propose(self, context: Context) -> Proposal:
        suite = suite_named(self.suite, context.settings.suites)
        if suite.shape != "node" and len(self.nodes) < 2:
            raise UsageError(f"{suite.name} runs between nodes", "Name a healthy one too, or better two")
        site = over_ssh if context.cluster.scheduler is None else as_job
        siting = await site(context, suite, self.nodes, self.wait_s)
        kinds = sorted({subject.hardware for subject in siting.subjects.values()})
        if suite.shape != "node" and len(kinds) > 1:
            siting.checks.append(Check("state", False, f"the nodes differ: {' and '.join(kinds)}"))
        campaign = Campaign(suite, siting.subjects, siting.venue)
        finished = context.earlier.finished_targets if context.earlier else set()
        leader = next((name for name in self.nodes if name not in finished), None)
        release = Release(leader, siting.hold) if leader and siting.hold else None
        parts = (
            Part(name, (SuiteStep(f"run {suite.name}", name, campaign, name == leader, release),))
            for name in self.nodes
        )
        return Proposal(tuple(siting.checks), tuple(parts), siting.jobs, _effect(suite, siting))


def _effect(suite: Suite, siting: Siting) -> str:
    rounds = most_rounds(list(siting.subjects), suite.shape)
    limit = counted(math.ceil(suite.time_limit / 60), "minute")
    length = f"It takes at most {limit}" if rounds == 1 else f"It takes up to {rounds} rounds of {limit}"
    shown = ", and one run is shown" * (len(siting.subjects) > 1)
    if siting.hold is None:
        return f"Nothing keeps users away meanwhile. {length}{shown}."
    waits = "Running jobs are waited for. " * bool(siting.jobs)
    drains = ", and drained nodes end drained" * bool(siting.hold.drained)
    return f"{waits}No user's job starts there meanwhile{drains}. {length}{shown}."
