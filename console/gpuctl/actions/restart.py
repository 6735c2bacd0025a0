"""Restart one of the site's listed services. For one that jobs depend on, the node is emptied first."""

import asyncio
import re
import time
from difflib import get_close_matches

from msgspec.structs import replace

from gpuctl.actions.claim import is_out
from gpuctl.actions.context import Context
from gpuctl.actions.node.privileged import sudo
from gpuctl.actions.node.proposals import admission, combined
from gpuctl.actions.node.sight import glance, look
from gpuctl.actions.node.step import NodeStep
from gpuctl.actions.plan import Check, Log, Part, Proposal, Step
from gpuctl.actions.service import Undrain, drain_step, resume_step
from gpuctl.actions.vacating import Disruption, WaitStep, vacating
from gpuctl.model.errors import GpuctlError, UsageError
from gpuctl.model.hostlist import fold
from gpuctl.model.node import Node
from gpuctl.model.program import Change, NodeCommand, Test
from gpuctl.model.scheduling import ScheduledNode
from gpuctl.store.records import StepBegan

UNDER_JOBS = ("nvidia-fabricmanager", "nvidia-imex")
STARTING_S = 10.0
FABRIC_S = 120.0


class Restart(Disruption, frozen=True, tag="restart"):
    verb = "Restart"

    nodes: tuple[str, ...]
    service: str

    @property
    def targets(self) -> tuple[str, ...]:
        return self.nodes

    @property
    def title(self) -> str:
        return f"Restart {self.service} on {fold(self.nodes)}"

    async def propose(self, context: Context) -> Proposal:
        if self.service not in (listed := context.settings.all_services):
            near = get_close_matches(self.service, listed, n=1)
            remedy = (
                f"Did you mean {near[0]}?"
                if near
                else f"Add it to restart_services, or name one of {', '.join(listed)}"
            )
            raise UsageError(f"{self.service[:80]!r} is not a listed service", remedy)
        snapshot = await look(context, self.nodes)
        each = await asyncio.gather(*(self._on(context, snapshot.nodes[name]) for name in self.nodes))
        if self.service in UNDER_JOBS:
            return combined(each, "Each node is emptied for the restart, and then left as it was found.")
        return combined(each, "Running jobs go on.")

    async def _on(self, context: Context, node: Node) -> Proposal:
        checks, admitted = await admission(context, node)
        if not admitted:
            return Proposal(checks)
        show = ("systemctl", "show", "--property=LoadState,ActiveState,MainPID,InvocationID", self.service)
        result = await context.node(node.name).read(show)
        unit = dict(re.findall(r"(?m)^(\w+)=(\w*)$", result.stdout.decode(errors="replace")))
        if unit.get("LoadState") != "loaded":
            why = result.stderr.decode(errors="replace").strip()[:200] or "it is not installed, or is masked"
            return Proposal((*checks, Check("state", False, f"{self.service}: {why}", node.name)))
        restart = self._step(node.name, show, unit)
        if self.service not in UNDER_JOBS:
            return Proposal(checks, (Part(node.name, (restart,), locks=True),))

        claim = f"restarting {self.service}"
        emptying = await vacating(context, node.name, claim, self.policy)
        covered = {job.id for job in emptying.jobs}
        if stray := next((one for one in node.report.processes if one.job not in covered), None):
            detail = f"process {stray.pid} of {stray.user} uses GPU {stray.pci}, outside the scheduler's jobs"
            checks += (Check("holders", False, detail, node.name),)
        steps = [*emptying.steps, restart, _FabricUp("see the fabric come up", node.name)]
        if node.scheduled:
            if not any(step.waits for step in emptying.steps):  # A job may start just before the drain.
                steps.insert(len(emptying.steps), WaitStep("see that it is empty", node.name, 0))
            steps.append(_returning(context, node.scheduled, self.service))
        part = Part(node.name, tuple(steps), locks=True, claim=claim)
        return Proposal((*checks, *emptying.checks), (part,), emptying.jobs)

    def _step(self, node: str, show: tuple[str, ...], unit: dict[str, str]) -> NodeStep:
        """A service that runs after a restart must also be another run of it."""
        name, was_active = self.service, unit.get("ActiveState") == "active"
        key = "InvocationID" if unit.get("InvocationID") else "MainPID"  # The first came with systemd 232.
        changed = f"(?!.*^{key}={unit.get(key)}$)" if was_active else ""
        anew = Test(
            show, rf"(?ms)\A{changed}.*^ActiveState=active$", f"{name} has not started anew", STARTING_S
        )
        runs = Test(("systemctl", "is-active", name), "(?m)^active$", f"{name} does not run", STARTING_S)
        restart, start = (sudo("systemctl", verb, name, services=[name]) for verb in ("restart", "start"))
        undo = (NodeCommand(start, runs, timeout_s=120),) if was_active else ()
        change = Change(NodeCommand(restart, anew, timeout_s=180), undo)
        return NodeStep(f"restart {name}", node, (change,), f"{name} has restarted")


class _FabricUp(Step, frozen=True):
    waits = True
    repeats = True

    node: str

    async def perform(self, context: Context, log: Log) -> str:
        began = time.time()
        while time.time() < began + FABRIC_S:
            node, read_at = await glance(context, self.node)
            fabrics = [gpu.fabric for gpu in node.report.gpus if gpu.fabric]
            if read_at > began and all(one.state == "completed" and not one.error for one in fabrics):
                return "restarted, and no GPU waits for the fabric"
        raise GpuctlError(f"the GPUs were not seen to join the fabric within {FABRIC_S:g} s", "Read its log")


class _Return(Step, frozen=True):
    repeats = True

    undrain: Undrain
    service: str
    expected: tuple[str, ...]

    @property
    def commands(self) -> tuple[str, ...]:
        return self.expected

    async def perform(self, context: Context, log: Log) -> str:
        proposal, done = await self.undrain.propose(context), f"{self.service} has restarted"
        for check in proposal.checks:
            if not check.passed and check.name not in context.forced:
                raise GpuctlError(f"{done}, but the check {check.name} keeps it drained: {check.detail}")
        (part,) = proposal.parts
        return f"{done}; {part.note or await part.steps[0].perform(context, log)}"


def _returning(context: Context, node: ScheduledNode, service: str) -> _Return:
    was = (node.reason or "out of service") if is_out(node) else None
    for record in reversed(context.earlier.records) if context.earlier else ():
        if isinstance(record, StepBegan) and (record.target, record.title) == (node.name, "drain"):
            was = (record.reverse or {}).get("was")  # What its first drain found.
    drained = replace(node, flags=node.flags | {"drain"})
    expected = drain_step(context, drained, was) if was else resume_step(context, drained)
    return _Return(
        "leave it as it was found", Undrain(node.name, context.id, was), service, expected.commands
    )
