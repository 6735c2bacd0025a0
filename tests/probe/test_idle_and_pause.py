import os
import pwd
import socket

import pytest

from gpuctl.model.readings import GPU
from gpuctl.probe.pace import Pace
from gpuctl.probe.protocol import socket_address
from tests.probe.running import wait_for

ME = pwd.getpwuid(os.getuid()).pw_name


@pytest.fixture
def holder(node):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(socket_address("pause", str(node.root)))
        yield listener


def resting(start, node):
    """A probe that has read an idle node, and by itself would not again for an hour."""
    probe = start(node, COLD_FACTOR=7200).ready()
    wait_for(lambda: not probe.children())
    return probe


def test_idle_gpus_are_read_every_ten_seconds_or_every_minute():
    assert [(Pace(beat).slow, Pace(beat).cold) for beat in (2, 5)] == [(10, 60), (10, 60)]


def test_an_idle_node_is_left_with_nvml_closed_and_its_readings_age(start, node):
    node.set(0, persistence=False)
    probe = resting(start, node)
    node.count_calls()
    probe.until(lambda: probe.host_readings.gpu_age_s >= 1)
    assert (node.calls(), node.holders(), probe.readings[0].power_w) == (0, [], 69)


def test_an_idle_node_is_read_again_in_time(start, node):
    probe = start(node).ready()
    node.set(0, temp_c=55)
    assert probe.until(lambda: probe.readings[0].temp_c == 55).statuses() == ["ok"] * 4


def test_an_xid_has_idle_gpus_read_at_once(start, node):
    node.set(0, persistence=False)
    probe = resting(start, node)
    node.lose(2)
    node.xid(2, 79)
    assert probe.until(lambda: "lost" in probe.statuses()).statuses() == ["ok", "ok", "lost", "ok"]


def test_a_new_cuda_program_has_idle_gpus_read_at_once_and_keeps_nvml_open(start, node):
    node.set(0, persistence=False)
    probe = resting(start, node)
    node.add_process(1, os.getpid())
    probe.until(lambda: probe.processes)
    holders = node.holders()
    probe.beats(7)
    assert node.holders() == holders != []

    node.set(1, processes=[])
    probe.until(lambda: not probe.processes and not node.holders())


def test_a_pause_closes_nvml_names_its_holder_and_ends_with_its_socket(start, node, holder):
    node.add_process(0, os.getpid())
    probe = start(node).ready()
    holder.listen()
    probe.until(lambda: probe.nvml.status == "paused")
    assert (probe.nvml.detail, probe.statuses(), node.holders()) == (f"paused by {ME}", ["paused"] * 4, [])
    node.count_calls()
    node.xid(0, 48)
    probe.until(lambda: probe.lines).beats(7)
    assert (node.calls(), probe.readings) == (0, [GPU.blank] * 4)

    holder.close()
    probe.until(lambda: probe.statuses() == ["ok"] * 4)
    assert (probe.nvml.status, probe.nvml.detail) == ("ok", None)


def test_a_pause_ends_without_waiting_for_a_beat(start, node, holder):
    holder.listen()
    node.count_calls()
    probe = start(node, interval=3600).ready()
    assert (probe.nvml.status, node.calls()) == ("paused", 0)
    holder.close()
    assert probe.until(lambda: probe.nvml.status == "ok").readings[0].power_w == 69


def test_a_pause_that_lasts_too_long_is_ignored_and_said_to_be(start, node, holder):
    holder.listen()
    probe = start(node, PAUSE_LIMIT_S=0.6).ready()
    probe.until(lambda: probe.statuses() == ["ok"] * 4).beats(3)
    assert probe.nvml.status == "ok"
    assert probe.nvml.detail.startswith(f"ignoring a pause that {ME} has held")
    holder.close()
    probe.until(lambda: probe.nvml.detail is None)


def test_a_hung_gpu_is_hung_again_after_a_pause(start, node, holder):
    node.hang("nvmlDeviceGetPowerUsage", gpu=1)
    probe = start(node, STALL_S=1).ready()
    holder.listen()
    probe.until(lambda: probe.nvml.status == "paused" and not probe.children())
    holder.close()
    assert probe.until(lambda: "paused" not in probe.statuses()).statuses() == ["ok", "hung", "ok", "ok"]


def test_each_sysroot_has_its_own_socket_of_a_legal_length():
    roots = ["", "/a", "/a" + "/deep" * 50, "/b" + "/deep" * 50]
    addresses = [socket_address("pause", root) for root in roots]
    assert addresses[0] == b"\0gpuctl/pause"
    assert len(set(addresses)) == len(roots)
    assert max(map(len, addresses)) <= 108
