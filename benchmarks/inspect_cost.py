"""What `gpuctl inspect` takes for a 200 MB log. The budget is 10 s and 200 MiB.

Run from the checkout: `.venv/bin/python -m benchmarks.inspect_cost [NAME...]`. Each log is seeded noise with
one fault planted at 70%, which must be found. On a busy machine, go by the CPU time.
"""

import gzip
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

LOG_BYTES = 200_000_000
PIECE_LINES = 20_000
BUDGET_S, BUDGET_MIB = 10, 200

_LOST = "NVRM: Xid (PCI:0000:5d:00): 79, pid=0, GPU has fallen off the bus."
_NOISE = (
    "mlx5_core 0000:{0:02x}:00.0: mlx5_cmd_out_err:{1}:(pid {1}): ACCESS_REG(0x805) op_mod(0x1) failed",
    "docker0: port {0}(veth{1:x}) entered disabled state",
    'audit: type=1400 audit({1}.{0}:{0}): apparmor="DENIED" operation="open" profile="snap.{1:x}" pid={1}',
    "IPv6: ADDRCONF(NETDEV_CHANGE): cali{1:x}: link becomes ready",
    "python[{1}]: segfault at {1:x} ip 00007f{1:x} sp 00007ffd{1:x} error 4 in libc.so.6[7f{1:x}+195000]",
)


def _noise(rng: random.Random) -> str:
    return rng.choice(_NOISE).format(rng.randrange(256), rng.randrange(1 << 22))


def _flood(rng: random.Random) -> str:
    return (
        f"[{rng.random():12.6f}] NVRM: Xid (PCI:0000:{rng.randrange(8):02x}:00): 13, pid=4211, name=python, "
        f"Graphics Exception: ESR 0x{rng.randrange(1 << 24):x}=0xc04000b"
    )


class Log(NamedTuple):
    line: Callable[[random.Random], str]
    fault: str
    rule: str = "gpu-lost"
    packed: bool = False


LOGS = {
    "dmesg": Log(lambda rng: f"[{rng.random():12.6f}] {_noise(rng)}", f"[1.000000] {_LOST}"),
    "journal.gz": Log(
        lambda rng: f"Aug 30 11:43:09 gpu-a01 kernel: {_noise(rng)}",
        f"Aug 30 11:43:09 gpu-a01 kernel: {_LOST}",
        packed=True,
    ),
    "pdsh": Log(
        lambda rng: f"gpu{rng.randrange(128):03}: [Fri Aug 30 11:43:09 2024] {_noise(rng)}",
        f"gpu007: [Fri Aug 30 11:43:09 2024] {_LOST}",
    ),
    "xid-flood": Log(_flood, f"[1.000000] {_LOST}"),
    "job": Log(
        lambda rng: f"{rng.randrange(512)}: step {rng.randrange(10**6)} | loss {rng.random()} | lr 3e-4",
        "13: [rank13]: RuntimeError: CUDA error: uncorrectable ECC error encountered",
        "job-log",
    ),
}


def write(path: Path, log: Log) -> None:
    rng = random.Random(5)
    piece = "".join(f"{log.line(rng)}\n" for _ in range(PIECE_LINES)).encode()
    pieces = LOG_BYTES // len(piece) + 1
    with gzip.open(path, "wb", compresslevel=1) if log.packed else path.open("wb") as file:
        for number in range(pieces):
            file.write(piece + f"{log.fault}\n".encode() * (number == pieces * 7 // 10))


def measure(name: str, folder: Path) -> bool:
    path, report = folder / "log", folder / "report.json"
    write(path, LOGS[name])
    argv = [sys.executable, "-m", "gpuctl", "inspect", str(path), "-o", "json"]
    began = time.monotonic()
    with report.open("wb") as out:
        child = subprocess.Popen(argv, stdout=out, env={**os.environ, "XDG_CONFIG_HOME": str(folder)})
        _, child.returncode, usage = os.wait4(child.pid, 0)
    wall, cpu, mib = time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    found = any(one["rule"] == LOGS[name].rule for one in json.loads(report.read_text())["findings"])
    print(f"{name:11} {wall:5.1f} s  {cpu:5.1f} s of CPU  {mib:4.0f} MiB  {'found' if found else 'MISSED'}")
    return found and cpu < BUDGET_S and mib < BUDGET_MIB


def main() -> int:
    print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as folder:
        within = [measure(name, Path(folder)) for name in sys.argv[1:] or LOGS]
    return 0 if all(within) else 1


if __name__ == "__main__":
    sys.exit(main())
