"""What SSH costs the console, per login and per sample: real sshd nodes behind a real jump host.

Run from the checkout: `.venv/bin/python -m benchmarks.ssh_cost [NODES]`. Each node is a shell loop that
answers every heartbeat with one sample of 8 GPUs and 8 ports, so the probe's own cost is left out.
"""

import asyncio
import json
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from gpuctl.config.settings import Settings
from gpuctl.model.readings import GPU, HOST, PORT
from gpuctl.model.report import NodeReport
from gpuctl.probe.protocol import MAGIC
from gpuctl.sources.nodes.fleet import ProbeFleet
from gpuctl.transport.bundle import probe_payload
from tests.transport.ssh.site import open_site, until

STREAM_S = 12


class Tally:
    def __init__(self) -> None:
        self.up: set[str] = set()
        self.failures: list[str | None] = []
        self.samples = 0

    def report(self, name: str, report: NodeReport) -> None:
        if report.link == "up":
            self.up.add(name)
        elif report.link == "failed":
            self.failures.append(report.error)

    def sample(self, name: str, values: Sequence[int | None]) -> None:
        self.samples += 1


def node_script() -> str:
    gpus = {"t": "gpus", "nvml": {"status": "ok"}, "gpus": [{"pci": str(n)} for n in range(8)]}
    ports = {"t": "ports", "ports": [{"device": str(n), "port": 1} for n in range(8)]}
    sample = {"t": "sample", "v": [12345] * (len(HOST) + 8 * len(GPU) + 8 * len(PORT))}
    return (
        f"head -c {len(probe_payload())} >/dev/null\n"
        f"printf '%s\\n' '{MAGIC}' '{json.dumps(gpus)}' '{json.dumps(ports)}'\n"
        f"while read -r _; do echo '{json.dumps(sample, separators=(',', ':'))}'; done\n"
    )


def cpu_s() -> tuple[float, float, float]:
    """Of this process, of its finished children (`ssh -G`), and of the jump host's ssh."""
    me = psutil.Process()
    times = me.cpu_times()
    held = sum(sum(child.cpu_times()[:2]) for child in me.children() if child.name() == "ssh")
    return time.process_time(), times.children_user + times.children_system, held


def spent(since: tuple[float, float, float], count: int, per_second: float) -> list[str]:
    return [f"{(now - then) / count * per_second:.0f}" for now, then in zip(cpu_s(), since, strict=True)]


async def measure(folder: Path, nodes: int) -> None:
    async with open_site(folder) as site:
        (folder / "node").write_text(node_script())
        site.server("node* warm-up", f"MaxStartups 1000\nForceCommand exec sh {folder}/node")
        bastion = site.server("bastion")
        dialer, tally = site.dialer(jump="bastion"), Tally()
        await dialer.open()
        await (await dialer.connect("warm-up")).close()
        fleet = ProbeFleet(dialer, tally, Settings(), lambda: 0.0)
        try:
            started, before = time.monotonic(), cpu_s()
            fleet.watch({f"node{number}": None for number in range(nodes)})
            await until(lambda: len(tally.up) == nodes, timeout=600)
            print(f"{nodes} nodes up in {time.monotonic() - started:.1f} s, on {bastion.logins} jump login")
            print("per login: {} ms here, {} ms in ssh -G, {} ms in ssh".format(*spent(before, nodes, 1e3)))
            tally.samples, before = 0, cpu_s()
            await asyncio.sleep(STREAM_S)
            here, _, held = spent(before, tally.samples, 1e6)
            print(f"per sample and heartbeat: {here} µs here, {held} µs in ssh")
            print(f"failures: {len(tally.failures)}", *tally.failures[:3], sep="\n")
        finally:
            await fleet.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        asyncio.run(measure(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 256))
