"""A simulated cluster watched by the real monitor, with no SSH between them and a clock that jumps."""

import time

from gpuctl.config.settings import Settings
from gpuctl.demo.remote import shell
from gpuctl.demo.remote.call import Call
from gpuctl.demo.remote.frames import Frames
from gpuctl.demo.state.site import LOGIN
from gpuctl.demo.state.world import World
from gpuctl.model.report import NodeReport
from gpuctl.monitor.monitor import Monitor
from gpuctl.sources.nodes.facts import Facts
from gpuctl.sources.nodes.frames import SampleFrame, decode
from gpuctl.sources.slurm.commands import SlurmCommands
from gpuctl.transport.host import Result

EPOCH = 1_800_000_000
BEAT_S = 30


class Host:
    def __init__(self, world, name):
        self.name = name
        self._world = world

    async def run(self, argv, *, timeout, env=None):
        answer = shell.run(Call(self._world, self.name, "me", list(argv), env or {}))
        return Result(answer.status, answer.stdout.encode(), answer.stderr.encode())


class Rig:
    def __init__(self, monkeypatch, scenario, nodes, seed=1, thresholds=None):
        self.world = world = World(nodes, seed, EPOCH, scenario)
        monkeypatch.setattr(time, "time", lambda: EPOCH + world.now)

        async def connect():
            return Host(world, LOGIN)

        self.scheduler = SlurmCommands(connect, LOGIN, 10)
        settings = Settings(interval=BEAT_S, scheduler_interval=BEAT_S, thresholds=thresholds or {})
        self.monitor = Monitor(settings, self.scheduler, None, None)
        self.monitor._roster._clock = time.time
        self.seen = {}
        """Every finding that there has been, as it last was."""
        self._probes = {}

    async def watch(self, seconds, beat_s=BEAT_S):
        until = self.world.now + seconds
        while self.world.now < until:
            self.world.advance(self.world.now + beat_s)
            await self.monitor._poller.read()
            for node in self.world.controller.nodes.values():
                self._probe(node.machine)
            snapshot = self.monitor._publish(record=True)
            self.seen |= {finding.id: finding for finding in snapshot.findings}
        return snapshot

    def run(self, host, line):
        return shell.run_line(Call(self.world, host, "me", [], {}), line)

    def _probe(self, machine):
        roster, name = self.monitor._roster, machine.name
        last = roster.entries[name].report
        if machine.silent_since is not None:
            if self._probes.pop(name, None) or not last.failure:
                roster.report(name, NodeReport("failed", "network", f"{name} does not answer"))
            return
        if name not in self._probes:
            self._probes[name] = Frames(self.world, machine), Facts(last)
        frames, facts = self._probes[name]
        *news, sample = map(decode, frames.beat().splitlines())
        assert isinstance(sample, SampleFrame)
        for frame in news:
            facts.add(frame)
        if news:
            roster.report(name, facts.report)
        roster.sample(name, facts.readings(sample.v))
