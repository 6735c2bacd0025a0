"""What the probe costs a node, on the NVML stand-in. Run as `python -m benchmarks.probe_cost`."""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from gpuctl.model.readings import TABLES
from gpuctl.probe.protocol import HEARTBEAT_S
from gpuctl.transport.bundle import local_probe_argv, probe_payload
from tests.lab.hardware import NodeHardware, build_nvml
from tests.lab.room import Room

MIB = 1 << 20
WARM_UP_S = 4.0


def cpu_seconds(probe: psutil.Process) -> float:
    """Of every thread and child, those that have ended included."""
    return sum(sum(process.cpu_times()[:4]) for process in [probe, *probe.children()])


def memory(probe: psutil.Process) -> tuple[int, int]:
    """Proportional and resident set sizes. The second counts twice what a child shares with its parent."""
    sizes = []
    for process in [probe, *probe.children()]:
        with contextlib.suppress(psutil.Error):
            sizes.append(process.memory_full_info())
    return sum(size.pss for size in sizes), sum(size.rss for size in sizes)


def measure(node: NodeHardware, python: str, interval: float, seconds: float) -> str:
    readings = {table.kind: [(name, each.step) for name, each in table.readings.items()] for table in TABLES}
    start = {"interval": interval, "next_beat_in": 0, "readings": readings, "sudo_dmesg": False}
    argv = [python, *local_probe_argv()[1:]]
    began = time.monotonic()
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=node.env()) as process:
        stdin, stdout = process.stdin, process.stdout
        assert stdin is not None
        assert stdout is not None
        stdin.write(probe_payload() + json.dumps(start).encode() + b"\n")
        stdin.flush()
        while b'"sample"' not in stdout.readline():
            if process.poll() is not None:
                raise SystemExit("the probe ended before its first sample")
        first_sample = time.monotonic() - began
        os.set_blocking(stdout.fileno(), False)
        probe = psutil.Process(process.pid)

        def watch(duration: float) -> tuple[int, tuple[int, int]]:
            sent, peak = 0, (0, 0)
            for _ in range(round(duration / HEARTBEAT_S)):
                beat = {"next_beat_in": (began - time.monotonic()) % interval}
                stdin.write(json.dumps(beat).encode() + b"\n")
                stdin.flush()
                time.sleep(HEARTBEAT_S)
                sent, peak = sent + len(stdout.read() or b""), max(peak, memory(probe))
            return sent, peak

        watch(WARM_UP_S)
        before, since = cpu_seconds(probe), time.monotonic()
        sent, (pss, rss) = watch(seconds)
        cpu, elapsed = cpu_seconds(probe) - before, time.monotonic() - since
    return (
        f"{1000 * cpu / elapsed:.1f} ms CPU/s, {pss / MIB:.0f} MiB PSS, {rss / MIB:.0f} MiB RSS, "
        f"{sent / elapsed:.0f} B/s, first sample in {first_sample:.2f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--interval", type=float, default=2.0)
    parser.add_argument("--seconds", type=float, default=40.0)
    options = parser.parse_args()

    began = time.process_time()
    print(f"bundle: {len(probe_payload()):,} bytes, built in {1000 * (time.process_time() - began):.0f} ms")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with NodeHardware(folder / "node", "node", library=build_nvml(folder), ports=8) as node:
            room = Room(node).furnish()
            room.mount("/home", "nfs4", "nas:/home")
            room.mount("/scratch", "xfs", "/dev/md0")
            print("idle:", measure(node, options.python, options.interval, options.seconds))
            for gpu in range(8):
                node.add_process(gpu, os.getpid())
            print("busy:", measure(node, options.python, options.interval, options.seconds))


if __name__ == "__main__":
    main()
