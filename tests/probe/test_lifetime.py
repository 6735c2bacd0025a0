import fcntl
import os
import struct
import termios

import psutil
import pytest

from gpuctl.probe.link import Link
from tests.probe.running import gone, wait_for


def nearly_full(pipe):
    (waiting,) = struct.unpack("i", fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)))
    return waiting > fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ) * 3 / 4


@pytest.mark.parametrize("ending", ["stdin closes", "silence", "stdout closes", "SIGKILL"])
def test_nothing_is_left_even_with_a_child_stuck_in_nvml(start, node, ending):
    node.add_process(0, os.getpid())
    probe = start(node, SILENCE_LIMIT_S=2.5 if ending == "silence" else 600, STALL_S=600).ready()
    node.hang()
    probe.beats(3)
    family = [psutil.Process(probe.process.pid), *probe.children()]
    assert [process.name() for process in family] == ["gpuctl-probe"] * 2

    endings = {
        "stdin closes": probe.process.stdin.close,
        "silence": lambda: None,
        "stdout closes": probe.process.stdout.close,
        "SIGKILL": probe.process.kill,
    }
    endings[ending]()
    wait_for(lambda: all(map(gone, family)))


def test_it_exits_while_blocked_on_a_full_stdout(start, node):
    probe = start(node, SILENCE_LIMIT_S=600).ready()
    with (node.root / "dev/kmsg").open("a") as log:
        log.write(f"4,1,1,-;NVRM: {'x' * 900}\n" * 900)
    wait_for(lambda: nearly_full(probe.process.stdout))
    probe.process.stdin.close()
    assert probe.process.wait(30) == 0


def test_it_writes_no_file_and_leaves_the_folder_where_it_started(start, node, tmp_path):
    def files():
        return {path: path.lstat().st_mtime_ns for path in tmp_path.rglob("*")}

    node.add_process(0, os.getpid())
    (tmp_path / "json.py").write_text("raise SystemExit('imported from the working folder')")
    before = files()
    probe = start(node, cwd=tmp_path).ready().beats(2)
    assert psutil.Process(probe.process.pid).cwd() == "/"
    assert files() == before


def test_the_first_sample_comes_at_once_behind_the_frames_that_it_needs(start, node):
    probe = start(node, interval=3600).ready()
    kinds = [frame["t"] for frame in probe.frames]
    assert {"host", "gpus", "ports"} <= set(kinds[: kinds.index("sample")])
    assert probe.port_readings[0].tx_bytes_per_s == 0
    assert 0 <= probe.host_readings.cpu_pct <= 100


@pytest.mark.parametrize(
    ("a_beat", "last", "expected"),
    [
        (100.7, 100.0, 100.7),
        (100.7, 100.7, 102.7),
        (100.8, 100.7, 102.8),
        (90.7, 100.0, 100.7),
        (110.7, 101, 102.7),
    ],
)
def test_samples_fall_on_the_consoles_beat_once_each(a_beat, last, expected):
    link = Link.__new__(Link)
    link.start, link._a_beat = {"interval": 2.0}, a_beat
    assert link.beat_after(last) == pytest.approx(expected)
