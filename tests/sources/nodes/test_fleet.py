import json

import pytest

from gpuctl.model.errors import DialError
from gpuctl.model.readings import GPU, HOST, MIG, PORT
from gpuctl.probe.protocol import MAX_FRAME_BYTES
from gpuctl.sources.nodes import fleet as fleet_module
from gpuctl.sources.nodes.lines import MAX_NOISE_BYTES
from gpuctl.sources.nodes.session import ProbeKilled
from gpuctl.sources.nodes.watch import retry_delay
from gpuctl.transport.bundle import probe_payload
from tests.sources.nodes.script import GREETING, ScriptedDialer, gpus_line, kernel_line, line, sample
from tests.transport.ssh.site import until

XID_79 = "NVRM: Xid (PCI:0000:19:00): 79, pid=0, GPU has fallen off the bus."
XID_48 = "NVRM: Xid (PCI:0000:19:00): 48, pid=0, An uncorrectable double bit error (DBE) has been detected"


def first_frames(boot="one"):
    return line("host", host={"boot_id": boot}) + gpus_line({"pci": "0000:19:00.0"}) + sample(gpus=1)


@pytest.fixture
def dialer():
    return ScriptedDialer()


@pytest.fixture
async def fleet(make_fleet, dialer):
    fleet = make_fleet(dialer)
    fleet.watch({"a": None, "b": None})
    return fleet


async def live(dialer, name="a", more=b""):
    run = await dialer.admit(name)
    run.prints(GREETING + first_frames() + more)
    return run


def xids(report):
    return [(event.code, event.count) for event in report.kernel.events]


async def test_a_node_is_up_with_its_first_sample_and_is_then_reported_only_on_change(fleet, dialer, sink):
    run = await dialer.admit("a")
    run.prints(b"Welcome\n{not a frame}\n$ " + GREETING + gpus_line({"pci": "0000:19:00.0"}))
    assert [report.link for report in sink.reports["a"]] == ["dialling"]
    run.prints(sample(gpus=1) + b"stray\n" + sample(gpus=2) + sample(gpus=1))
    assert ([report.link for report in sink.reports["a"]], len(sink.samples["a"])) == (["dialling", "up"], 2)
    run.prints(kernel_line([1, XID_79]))
    assert xids(sink["a"]) == [(79, 1)]


async def test_the_probe_gets_its_orders_and_then_heartbeats(make_fleet, dialer, monkeypatch):
    monkeypatch.setattr(fleet_module, "HEARTBEAT_S", 0.01)
    make_fleet(dialer, sudo_dmesg=True).watch({"a": None})
    run = await dialer.admit("a")
    await until(lambda: run.input.endswith(b'{"next_beat_in":0.1}\n' * 2))
    start = json.loads(run.input.removeprefix(probe_payload()).split(b"\n")[0])
    assert (start["interval"], start["next_beat_in"], start["sudo_dmesg"]) == (0.2, 0.1, True)
    assert start["readings"]["mig"] == [["util_pct", 1], ["mem_used_bytes", 1 << 20]]


async def test_a_gpu_that_cannot_be_named_does_not_shift_the_readings_of_the_rest(fleet, dialer, sink):
    instance = {"profile": "1g.10gb", "gi": 1}
    gpus = gpus_line({"pci": 7, "mig": [instance]}, {"pci": "good", "mig": ["bad", instance]})
    ports = line("ports", ports=[None, {"device": "mlx5_0", "port": 1}])
    await live(dialer, more=gpus + ports + sample(gpus=2, mig=3, ports=2))
    gpu, mig = len(HOST) + len(GPU), len(HOST) + 2 * len(GPU) + 2 * len(MIG)
    port = mig + len(MIG) + len(PORT)
    assert [gpu.pci for gpu in sink["a"].gpus] == ["good"]
    expected = [
        *range(len(HOST)),
        *range(gpu, gpu + len(GPU)),
        *range(mig, mig + len(MIG)),
        *range(port, port + len(PORT)),
    ]
    assert sink.samples["a"][-1] == expected


async def test_facts_and_failure_stay_until_the_link_is_up_again(fleet, dialer, sink):
    process = line("processes", processes=[{"pid": 1, "pci": "0000:19:00.0"}])
    run = await live(dialer, more=process)
    run.is_cut()
    again = await dialer.admit("a")
    assert run.closed
    assert [(report.link, report.failure) for report in sink.reports["a"][-2:]] == [
        ("failed", "network"),
        ("dialling", "network"),
    ]
    assert (len(sink["a"].gpus), len(sink["a"].processes)) == (1, 1)
    again.prints(GREETING + first_frames())
    assert (sink["a"].link, sink["a"].failure, sink["a"].error, sink["a"].processes) == ("up", None, None, ())


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        (first_frames(), [(48, 1), (79, 1)]),
        (first_frames() + kernel_line([900.5, XID_48], [60.5, XID_79]), [(48, 1), (79, 1)]),
        (first_frames() + kernel_line([60.5, XID_79]), [(48, 1), (79, 1)]),
        (first_frames() + kernel_line(source=None, error="denied"), [(48, 1), (79, 1)]),
        (first_frames("two"), []),
        (kernel_line([5, XID_48]) + first_frames("two"), [(48, 1)]),
    ],
    ids=["not read yet", "read again", "ring wrapped", "unreadable", "rebooted", "rebooted, log first"],
)
async def test_kernel_events_are_neither_lost_nor_doubled_by_a_reconnect(
    fleet, dialer, sink, frames, expected
):
    (await live(dialer, more=kernel_line([900, XID_48], [60, XID_79]))).is_cut()
    (await dialer.admit("a")).prints(GREETING + frames)
    assert (sink["a"].link, xids(sink["a"])) == ("up", expected)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (GREETING + b"x" * (MAX_FRAME_BYTES + 1), "a frame of more than 4 MiB"),
        (b"motd\n" * MAX_NOISE_BYTES, "the login printed more than 1 MiB"),
        (GREETING + b'{"t":"gpus","gpus":[{\n', "a gpus frame that cannot be read"),
    ],
    ids=["endless frame", "endless noise", "ruined facts"],
)
async def test_a_ruined_stream_restarts_that_probe_alone(fleet, dialer, sink, output, expected):
    neighbour, run = await live(dialer, "b"), await dialer.admit("a")
    run.prints(output)
    run.prints(first_frames())
    await live(dialer)
    (failed,) = sink.failures("a")
    assert (failed.failure, run.killed, len(sink.samples["a"])) == ("probe", True, 1)
    assert expected in failed.error
    assert (sink["b"].link, neighbour.closed) == ("up", False)


@pytest.mark.parametrize(
    ("printed", "status", "stderr", "kind", "expected"),
    [
        (b"", 127, b"", "no_python", "has no Python 3.6"),
        (b"This account is currently not available.\n", 1, b"", "probe", "status 1: This account is"),
        (GREETING, 1, b"Traceback\nMemoryError\x1b[2J\n", "probe", "status 1: MemoryError\ufffd[2J"),
        (GREETING, 137, b"", "probe", "was killed"),
    ],
)
async def test_a_probe_that_ends_says_why(fleet, dialer, sink, printed, status, stderr, kind, expected):
    run = await dialer.admit("a")
    run.prints(printed)
    run.exits(status, stderr)
    (failed,) = await until(lambda: sink.failures("a"))
    assert failed.failure == kind
    assert expected in failed.error


async def test_a_probe_that_never_starts_is_given_up_at_the_timeout(make_fleet, dialer, sink):
    make_fleet(dialer, timeout=0.05).watch({"a": None})
    await dialer.admit("a")
    assert "did not start within 0.05 s" in (await until(lambda: sink.failures("a")))[0].error


async def test_a_probe_that_falls_silent_is_started_again(make_fleet, dialer, sink, monkeypatch):
    monkeypatch.setattr(fleet_module, "HEARTBEAT_S", 0.001)
    make_fleet(dialer).watch({"a": None})
    run = await live(dialer)
    await dialer.admit("a")
    assert run.killed
    assert "sent no readings for 22 s" in sink.failures("a")[0].error


async def test_a_dropped_node_is_idle_and_is_heard_no_more(fleet, dialer, sink):
    run = await live(dialer)
    fleet.watch({"b": None})
    run.prints(sample(gpus=1) + kernel_line([1, XID_79]))
    await until(lambda: run.closed)
    assert (sink["a"].link, len(sink["a"].gpus), len(sink.samples["a"])) == ("idle", 1, 1)


async def test_a_new_address_is_used_at_the_next_dial(make_fleet, dialer):
    fleet = make_fleet(dialer)
    fleet.watch({"a": "first"})
    run = await live(dialer)
    fleet.watch({"a": "second"})
    run.is_cut()
    await dialer.admit("a")
    assert dialer.addresses == ["first", "second"]


async def test_even_a_bug_shows_on_its_node_and_is_retried(fleet, dialer, sink):
    dialer.refuse("a", KeyError("oops"))
    await live(dialer)
    assert "KeyError('oops')" in sink.failures("a")[0].error


def test_retries_are_spread_and_a_killed_probe_stays_away_longest():
    cut, killed = DialError("network", "cut"), ProbeKilled("probe", "killed")
    first = {retry_delay(cut, 0) for _ in range(50)}
    assert len(first) > 1
    assert max(first) <= 1 < retry_delay(killed, 0)
    assert 15 <= retry_delay(cut, 10_000) <= 30 < retry_delay(killed, 10_000)
