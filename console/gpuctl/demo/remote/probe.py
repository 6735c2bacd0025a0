"""The probe's side of a session: it keeps the beat, and ends as the probe does."""

import asyncio
import time

import msgspec

from gpuctl.demo.remote.frames import Frames
from gpuctl.demo.state.machine import Machine
from gpuctl.demo.state.world import World
from gpuctl.probe.protocol import MAGIC, SILENCE_LIMIT_S
from gpuctl.probe.wire import Beat, Start
from gpuctl.transport.ssh.library import asyncssh

_CUT_AFTER_S = 6.0  # A frozen node's readings are seen to age before its link is found dead.
_read_start = msgspec.json.Decoder(Start).decode
_read_beat = msgspec.json.Decoder(Beat).decode


class Probe:
    def __init__(self, world: World, machine: Machine, channel: asyncssh.SSHServerChannel[bytes]) -> None:
        self._world = world
        self._machine = machine
        self._channel = channel
        self._frames = Frames(world, machine)
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._interval = 0.0
        self._a_beat_at = self._heard_at = self._loop.time()

    def receive(self, line: bytes) -> None:
        self._heard_at = self._loop.time()
        self._a_beat_at = self._heard_at + _read_beat(line)["next_beat_in"]
        if self._timer is None:
            self._interval = _read_start(line)["interval"]
            self._channel.write(f"{MAGIC}\n".encode())
            self._beat(since_beat=0)

    def end(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._channel.exit(0)

    def _beat(self, since_beat: float) -> None:
        """The next beat is the console's first that is at least `since_beat` away."""
        soonest = self._loop.time() + since_beat
        self._timer = self._loop.call_at(
            soonest + (self._a_beat_at - soonest) % self._interval, self._beat, self._interval / 2
        )
        self._world.advance(time.time() - self._world.epoch)
        silent_since = self._machine.silent_since
        if silent_since is not None:
            if self._world.now - silent_since > _CUT_AFTER_S:
                self._channel.get_connection().abort()
        elif self._loop.time() - self._heard_at > SILENCE_LIMIT_S:
            self.end()
        elif not self._channel.is_closing():
            self._channel.write(self._frames.beat())
