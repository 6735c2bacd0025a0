"""The real probe, over real SSH, through the jump host."""

import os
import subprocess
import sys

import psutil
import pytest

from gpuctl.config.settings import Settings
from gpuctl.model.readings import GPU, HOST
from gpuctl.transport.local import LocalDialer
from gpuctl.transport.ssh.dialer import SshDialer
from tests.transport.ssh.site import until

WATCHER = """
import asyncio, pathlib, sys
from gpuctl.config.settings import Settings
from gpuctl.sources.nodes.fleet import ProbeFleet
from gpuctl.transport.ssh.dialer import SshDialer

class Sink:
    def report(self, name, report): pass
    def sample(self, name, values): print("live", flush=True)

async def watch():
    settings = Settings(ssh_config=pathlib.Path(sys.argv[1]))
    fleet = ProbeFleet(SshDialer(settings), Sink(), settings, lambda: 1.0)
    fleet.watch({"gpu-a01": None})
    await asyncio.sleep(100)

asyncio.run(watch())
"""
NAMES = ("gpu-a01", "gpu-a02")


@pytest.fixture
async def dialer(ssh_lab):
    dialer = SshDialer(Settings(ssh_config=ssh_lab.config))
    yield dialer
    await dialer.close()


async def fresh_sample(sink, name):
    seen = len(sink.samples[name])
    await until(lambda: len(sink.samples[name]) > seen and sink[name].nvml.status == "ok")
    return sink.samples[name][-1]


@pytest.mark.parametrize("setting", ["", "BindAddress 127.0.0.1\n"], ids=["asyncssh", "system ssh"])
async def test_readings_arrive_past_a_banner_and_closing_leaves_no_probe(
    ssh_lab, dialer, make_fleet, sink, setting
):
    ssh_lab.config.write_text(f"Host gpu-*\n{setting}{ssh_lab.config.read_text()}")
    node = ssh_lab.nodes["gpu-a01"]
    node.set_profile("printf 'Welcome to the cluster'")
    node.hardware.set(0, temp_c=77)
    fleet = make_fleet(dialer)
    fleet.watch(dict.fromkeys(NAMES))
    assert (await fresh_sample(sink, "gpu-a01"))[len(HOST) + GPU.column["temp_c"]] == 77
    await fresh_sample(sink, "gpu-a02")
    assert ssh_lab.jump.logins() == 1
    assert node.processes()
    await fleet.close()
    await until(lambda: not node.processes(), timeout=10)


async def test_a_node_comes_back_with_its_xid_once_and_its_neighbour_never_notices(
    ssh_lab, dialer, make_fleet, sink
):
    node = ssh_lab.nodes["gpu-a01"]
    node.hardware.xid(3, 48)
    make_fleet(dialer).watch(dict.fromkeys(NAMES))
    await until(lambda: sink["gpu-a01"].kernel.events)
    node.kill_sshd()
    failed = (await until(lambda: sink.failures("gpu-a01")))[0]
    assert (failed.failure, len(failed.kernel.events)) == ("network", 1)
    node.restore_sshd()
    node.hardware.xid(4, 63)
    await until(lambda: any(event.code == 63 for event in sink["gpu-a01"].kernel.events))
    assert [(event.code, event.count) for event in sink["gpu-a01"].kernel.events] == [(48, 1), (63, 1)]
    assert sink.failures("gpu-a02") == []


async def test_nodes_come_back_after_the_jump_host_and_are_never_blamed(ssh_lab, dialer, make_fleet, sink):
    make_fleet(dialer).watch(dict.fromkeys(NAMES))
    await until(lambda: all(sink.samples[name] for name in NAMES))
    ssh_lab.jump.kill_sshd()
    await until(lambda: all(len(sink.failures(name)) > 1 for name in NAMES))
    ssh_lab.jump.restore_sshd()
    await until(lambda: all(sink[name].link == "up" for name in NAMES))
    assert {report.failure for name in NAMES for report in sink.failures(name)} == {"jump"}
    assert ssh_lab.jump.logins() == 2


async def test_no_probe_outlives_a_console_that_is_killed(ssh_lab):
    node = ssh_lab.nodes["gpu-a01"]
    with subprocess.Popen([sys.executable, "-c", WATCHER, ssh_lab.config], stdout=subprocess.PIPE) as console:
        try:
            assert console.stdout.readline() == b"live\n"
            assert node.processes()
        finally:
            console.kill()
    await until(lambda: not node.processes(), timeout=10)
    assert node.files(ssh_lab.engineer) == []


async def test_this_machine_is_watched_without_ssh_and_a_killed_probe_returns(
    make_fleet, make_hardware, sink, monkeypatch
):
    for name, value in make_hardware("h100", 2).env().items():
        monkeypatch.setenv(name, str(value))
    before = set(psutil.Process().children())
    fleet = make_fleet(LocalDialer())
    fleet.watch({"here": None})
    await fresh_sample(sink, "here")
    assert (len(sink["here"].gpus), sink["here"].host.cpus) == (2, os.cpu_count())
    (probe,) = set(psutil.Process().children()) - before
    probe.kill()
    assert "was killed" in (await until(lambda: sink.failures("here")))[0].error
    await fresh_sample(sink, "here")
    await fleet.close()
    assert set(psutil.Process().children()) <= before
