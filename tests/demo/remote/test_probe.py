import asyncio
import json
import time

import pytest

from gpuctl.config.settings import Settings
from gpuctl.demo.remote import probe
from gpuctl.demo.remote.frames import Frames
from gpuctl.demo.remote.lines import Lines
from gpuctl.demo.state.world import World
from gpuctl.probe.protocol import MAGIC
from gpuctl.sources.nodes.orders import Orders


class Channel:
    def __init__(self):
        self.written = b""
        self.ended = asyncio.Event()

    def write(self, data):
        self.written += data

    def exit(self, status):
        self.ended.set()

    def is_closing(self):
        return self.ended.is_set()


def decoded(lines):
    return {frame["t"]: frame for frame in map(json.loads, lines.splitlines())}


@pytest.fixture
def world():
    return World(8, 1, time.time())


@pytest.fixture
def lost(world):
    return next(incident for incident in world.incidents if incident.fault.name == "off-the-bus")


def test_everything_is_said_once_and_then_only_what_changes(world, lost):
    frames = Frames(world, lost.node.machine)
    assert list(decoded(frames.beat())) == [
        "host", "gpus", "ports", "interconnect", "chassis", "processes", "kernel", "storage", "sample",
    ]  # fmt: skip
    world.advance(0.5)
    assert list(decoded(frames.beat())) == ["sample"]
    world.advance(lost.fault.at)
    assert list(decoded(frames.beat())) == ["gpus", "processes", "kernel", "storage", "sample"]


def test_a_late_probe_gets_the_kernel_log_from_boot_with_each_lines_age(world, lost):
    world.advance(lost.fault.at + 100)
    lines = decoded(Frames(world, lost.node.machine).beat())["kernel"]["lines"]
    address = lost.node.machine.gpus[lost.gpu].pci.removesuffix(".0")
    assert [100, f"NVRM: Xid (PCI:{address}): 79, GPU has fallen off the bus."] in lines


@pytest.mark.parametrize("chunk", [3, 1 << 20])
async def test_it_takes_the_real_bundle_in_any_pieces_and_ends_without_a_heartbeat(
    world, lost, chunk, monkeypatch
):
    monkeypatch.setattr(probe, "SILENCE_LIMIT_S", 0.5)
    channel = Channel()
    session = probe.Probe(world, lost.node.machine, channel)
    opening = Orders(Settings(interval=0.05), lambda: 0.01).opening()
    unwrapped = Lines(bundled=True)
    for start in range(0, len(opening), chunk):
        for line in unwrapped.completed_by(opening[start : start + chunk]):
            session.receive(line)
    await asyncio.wait_for(channel.ended.wait(), 20)
    greeting, _, rest = channel.written.partition(b"\n")
    assert greeting.decode() == MAGIC
    assert "sample" in decoded(rest)
