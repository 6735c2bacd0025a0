"""Runs the real probe and nvidia-smi side by side on this machine. Both only read."""

import asyncio
import shutil
import subprocess
from contextlib import suppress
from typing import NamedTuple

import psutil

from gpuctl.config.settings import Settings
from gpuctl.monitor.cluster import open_cluster
from tests.gpu.comparison import differences, probe_facts
from tests.gpu.smi import smi_facts

QUERIES = (("-q", "-x"), ("-L",), ("nvlink", "-s"))


class Outcome(NamedTuple):
    gpus: int
    compared: int
    differences: list[str]
    cpu_ms_per_s: float
    memory_mib: float


def smi(*arguments):
    """Its exit status is ignored: it fails on a GPU without NVLinks, and succeeds on a lost one."""
    return subprocess.run(["nvidia-smi", *arguments], capture_output=True, text=True, timeout=60).stdout


def has_gpu():
    return bool(shutil.which("nvidia-smi")) and "GPU 0:" in smi("-L")


async def compare_with_smi(interval, cost_seconds):
    """The probe's cost is then taken over `cost_seconds`, with nvidia-smi quiet."""
    strangers = set(psutil.Process().children(recursive=True))
    looks = [await _look()]
    async with open_cluster(Settings(local=True, scheduler="none", interval=interval)) as cluster:
        reading = asyncio.create_task(cluster.monitor.once())
        while not reading.done():
            looks.append(await _look())
            await asyncio.wait([reading], timeout=0.2)
        snapshot = await reading
        looks.append(await _look())
        cpu_before, _ = _usage(strangers)
        await asyncio.sleep(cost_seconds)
        cpu_after, memory = _usage(strangers)
    (node,) = snapshot.nodes.values()
    found = differences(probe_facts(snapshot, node), looks)
    if node.report.nvml.status != "ok":
        found.insert(0, f"NVML is {node.report.nvml.status}: {node.report.error or node.report.nvml.detail}")
    compared = sum(value is not None for facts in looks[-1].values() for value in facts.values())
    cpu_ms_per_s = 1000 * (cpu_after - cpu_before) / cost_seconds
    return Outcome(len(looks[-1]), compared, found, cpu_ms_per_s, memory / (1 << 20))


async def _look():
    return smi_facts(*[await asyncio.to_thread(smi, *query) for query in QUERIES])


def _usage(strangers):
    """CPU seconds and resident bytes of the probe's processes; the first includes their ended children."""
    cpu = memory = 0
    for process in set(psutil.Process().children(recursive=True)) - strangers:
        with suppress(psutil.NoSuchProcess):
            cpu += sum(process.cpu_times()[:4])
            memory += process.memory_info().rss
    return cpu, memory
