"""Real commands on this machine, with scripts in place of the hardware's."""

import shutil

import pytest

from gpuctl.config.settings import Settings
from gpuctl.findings.rules import judge_node
from gpuctl.findings.thresholds import Thresholds
from gpuctl.monitor.join import JobIndex
from gpuctl.monitor.roster import Roster
from gpuctl.sources.nodes.fleet import ProbeFleet
from gpuctl.sources.smi import pythonless
from gpuctl.transport.bundle import local_probe_argv
from gpuctl.transport.local import LocalHost
from tests.sources.dumps.pastes import LOST, XML, xml
from tests.transport.ssh.site import until


class BareHost(LocalHost):
    async def start(self, argv, on_output):
        is_probe = list(argv) == local_probe_argv()
        return await super().start(["sh", "-c", "exit 127"] if is_probe else argv, on_output)


class Dialer:
    async def connect(self, name, address=None):
        return BareHost()


@pytest.fixture
async def watch(tmp_path, monkeypatch):
    for tool in ("sh", "cat", "sleep"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    monkeypatch.setenv("PATH", str(tmp_path))
    roster = Roster(60, lambda: None)
    roster.enrol(["n1"], {}, JobIndex())
    fleet = ProbeFleet(Dialer(), roster, Settings(interval=0.1), lambda: 0.1)

    async def start(**scripts):
        for name, script in scripts.items():
            path = tmp_path / name.replace("_", "-")
            path.write_text(f"#!/bin/sh\n{script}\n")
            path.chmod(0o755)
        fleet.watch({"n1": None})
        entry = roster.entries["n1"]
        await until(
            lambda: entry.report.failure or (entry.samples and entry.report.nvml.status != "starting")
        )
        nodes, arrays = roster.frozen(entry.sampled_at or 0)
        return nodes["n1"], arrays

    yield start
    await fleet.close()


def prints(text):
    return f"cat <<'END'\n{text}\nEND"


async def test_a_node_without_python_shows_its_gpus_and_xids(watch):
    node, arrays = await watch(nvidia_smi=prints(XML), dmesg=prints(f"[    5.000000] {LOST}"))
    assert (node.reach, node.report.host.driver, len(node.report.gpus)) == ("ok", "550.120", 2)
    assert 61 in arrays.gpu[node.rows.gpus[0]]
    (finding,) = judge_node(node, 0, Thresholds())
    assert (finding.rule, finding.since > 1e9) == ("gpu-lost", True)


async def test_one_dead_gpu_hides_no_other(watch):
    dead = "Unable to determine the device handle for GPU0000:5D:00.0: Unknown Error"
    one = prints(xml("<uuid>GPU-a</uuid>").replace(">1<", ">2<"))
    script = f'case "$*" in\n-L) echo "GPU 0: A30 (UUID: GPU-a)";;\n*-i*) {one}\n;;\n'
    script += f'*) echo "{dead}"; exit 15;;\nesac'
    node, _ = await watch(nvidia_smi=script, dmesg="echo 'Operation not permitted' >&2; exit 1")
    assert [(gpu.index, gpu.status) for gpu in node.report.gpus] == [(0, "ok"), (None, "unknown")]
    assert node.report.kernel.error == "Operation not permitted"


async def test_an_nvidia_smi_that_hangs_is_reported(watch, monkeypatch):
    monkeypatch.setattr(pythonless, "SMI_TIMEOUT_S", 0.1)
    node, _ = await watch(nvidia_smi="exec sleep 30", dmesg=":")
    assert node.report.nvml.status == "hung"


async def test_with_no_nvidia_smi_either_the_node_still_asks_for_python(watch):
    node, _ = await watch()
    assert node.report.failure == "no_python"
