"""An action whose steps end when the test says so. The executor and the journal are the real ones."""

import asyncio
from collections import defaultdict

from gpuctl.actions.offer import Offer
from gpuctl.actions.plan import Action, Check, Part, Proposal, Step
from tests.tui.driver import PATIENCE_S


class Script:
    current = None

    def __init__(self):
        self.begun, self.ended = [], []
        self.gates = defaultdict(asyncio.Event)
        self.destructive = True
        self.healthy = True
        self.commands = 1
        self.planned = asyncio.Event()
        self.planned.set()
        Script.current = self

    def allow(self, *titles):
        for title in titles:
            self.gates[title].set()

    def offers(self, cluster, selection):
        self.selection = selection
        return [
            Offer("Ignore", "", (), lambda _: Mend(())),
            Offer("Mend", "in two steps", (), lambda _: Mend(selection.nodes)),
        ]


class Gated(Step, frozen=True):
    lines: int = 1

    @property
    def commands(self):
        return tuple(f"{self.title}-tool --part {number}" for number in range(self.lines))

    @property
    def reverse(self):
        return Unmend()

    async def perform(self, context, log):
        script = Script.current
        script.begun.append(self.title)
        await asyncio.wait_for(script.gates[self.title].wait(), PATIENCE_S)
        log.ran(self.commands[0], True, f"{self.title} says hello")
        script.ended.append(self.title)
        return f"{self.title} took"


class Mend(Action, frozen=True, tag="test-mend"):
    verb = "Mend"

    nodes: tuple[str, ...]

    @property
    def targets(self):
        return self.nodes

    async def propose(self, context):
        script = Script.current
        await script.planned.wait()
        steps = Gated("first", script.commands), Gated("second", script.commands)
        parts = tuple(Part(name, steps) for name in self.nodes)
        health = Check("health", script.healthy, "as the test says")
        return Proposal((health,), parts, destructive=script.destructive)


class Unmend(Action, frozen=True, tag="test-unmend"):
    verb = "Unmend"
    reverses = True

    @property
    def targets(self):
        return ("gpu-a01",)

    async def propose(self, context):
        return Proposal(parts=(Part("gpu-a01", (Gated("back"),)),))
