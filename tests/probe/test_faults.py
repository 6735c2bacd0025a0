import os
import shutil

import psutil
import pytest

from gpuctl.model.readings import GPU
from gpuctl.probe.gpus.child import MAX_UNKILLABLE, Children
from tests.lab.hardware.driver import add_pci_device
from tests.probe.running import wait_for

IMPATIENT = {"STALL_S": 1.0, "WAKE_S": 1.0}


def test_a_gpu_without_a_handle_is_lost_and_is_asked_nothing_more(start, node):
    node.fail("nvmlDeviceGetHandleByIndex", "UNKNOWN", gpu=2)
    node.count_calls()
    probe = start(node).ready()
    assert probe.statuses() == ["ok", "ok", "lost", "ok"]
    lost, planted = probe.gpus[2], node.gpu(2)
    assert (lost.pci, lost.uuid, lost.index, lost.error) == (planted.pci, planted.uuid, 2, "Unknown Error")
    probe.close()
    wait_for(lambda: not node.holders())
    assert node.calls(gpu=2) == node.calls("nvmlDeviceGetHandleByIndex", gpu=2) > 0


@pytest.mark.parametrize("how", ["lost", "unlisted", "off_bus"])
def test_a_lost_gpu_keeps_its_row_and_its_process_and_can_come_back(start, node, spawn, how):
    job = spawn()
    node.add_process(1, job.pid)
    probe = start(node).ready()
    node.set(1, presence=how)
    probe.until(lambda: probe.statuses() == ["ok", "lost", "ok", "ok"])
    probe.until(lambda: probe.gpus[2].index == (2 if how == "lost" else 1))

    lost = probe.gpus[1]
    assert [gpu.uuid for gpu in probe.gpus] == [node.gpu(slot).uuid for slot in range(4)]
    assert (lost.serial, lost.index) == (node.gpu(1).serial, 1 if how == "lost" else None)
    assert (probe.readings[1], lost.ecc, lost.nvlinks) == (GPU.blank, None, ())
    assert {lost.gaps[name] for name in GPU.readings} == {"lost"}
    assert [(each.pid, each.pci, each.mem_used_bytes) for each in probe.processes] == [
        (job.pid, lost.pci, None)
    ]

    job.kill()
    job.wait()
    probe.until(lambda: not probe.processes)
    node.set(1, presence="present")
    probe.until(lambda: probe.statuses() == ["ok"] * 4)


def test_a_gpu_that_nvml_never_listed_has_a_row_from_the_kernel(start, node):
    node.vanish(0)
    lost, *others = start(node).ready().gpus
    assert (lost.pci, lost.status, lost.uuid, lost.minor) == (
        node.gpu(0).pci,
        "lost",
        None,
        node.gpu(0).minor,
    )
    assert [gpu.index for gpu in others] == [0, 1, 2]


def test_a_gpu_that_answers_everything_with_an_unknown_error_is_lost(start, node):
    node.add_process(0, os.getpid())
    probe = start(node).ready()
    node.fail("*", "UNKNOWN", gpu=3)
    probe.until(lambda: probe.statuses()[3] == "lost")
    assert probe.gpus[3].uuid == node.gpu(3).uuid


def test_switches_and_gpus_given_to_a_vm_are_not_lost_gpus(start, node):
    add_pci_device(node.root, "0000:05:00.0", 0x10DE, 0x22A3, 0x068000)
    (add_pci_device(node.root, "0000:e1:00.0", 0x10DE, 0x2330, 0x030200) / "driver").symlink_to("../vfio-pci")
    add_pci_device(node.root, "0000:f1:00.0", 0x10DE, 0x2330, 0x030200)
    gpus = start(node).ready().gpus
    assert [(gpu.pci, gpu.status) for gpu in gpus[4:]] == [("0000:f1:00.0", "lost")]
    assert len(gpus) == 5


def test_inside_a_job_no_gpu_is_reported_missing_but_a_lost_one_is(start, node):
    (node.root / "proc/self").mkdir()
    (node.root / "proc/self/cgroup").write_text("0::/system.slice/slurmstepd.scope/job_7/step_extern/user\n")
    node.vanish(0)
    node.lose(3)
    probe = start(node).ready()
    assert probe.host.partial
    assert probe.statuses() == ["ok", "ok", "lost"]


def test_a_gpu_with_no_known_address_is_still_mentioned(start, node):
    node.lose(1)
    for folder in ("sys/bus", "proc/driver"):
        shutil.rmtree(node.root / folder)
    probe = start(node).ready()
    assert (probe.nvml.status, probe.statuses()) == ("error", ["ok"] * 3)
    assert "counts 4 GPUs" in probe.nvml.detail


@pytest.mark.parametrize(
    ("plant", "status", "driver"),
    [
        ("mismatch", "mismatch", "580.105.08"),
        ("remove_library", "no_library", "580.105.08"),
        ("unload_driver", "no_driver", None),
    ],
)
def test_without_nvml_the_gpus_are_unknown_and_the_host_is_read(start, node, plant, status, driver):
    getattr(node, plant)()
    probe = start(node).ready()
    assert (probe.nvml.status, probe.host.driver, probe.statuses()) == (status, driver, ["unknown"] * 4)
    assert probe.gpus[0].uuid == (node.gpu(0).uuid if driver else None)
    assert probe.host_readings.mem_used_bytes > 0
    assert probe.host_readings.gpu_age_s is None


def test_one_hung_gpu_is_named_while_the_others_come_back_to_life(start, node):
    node.add_process(0, os.getpid())
    probe = start(node, **IMPATIENT).ready()
    node.hang("nvmlDeviceGetPowerUsage", gpu=1)
    probe.until(lambda: probe.nvml.status == "hung")
    node.set(3, util_pct=42)
    probe.until(lambda: probe.readings[3].util_pct == 42)
    assert probe.nvml.detail == f"nvmlDeviceGetPowerUsage hangs on GPU {node.gpu(1).pci}"
    assert probe.statuses() == ["ok", "hung", "ok", "ok"]
    assert (probe.readings[1], probe.gpus[1].uuid) == (GPU.blank, node.gpu(1).uuid)

    node.release()
    probe.until(lambda: probe.statuses() == ["ok"] * 4 and probe.nvml.status == "ok")


def test_a_gpu_that_hangs_as_it_is_attached_is_singled_out(start, node):
    node.hang("nvmlInit", gpu=2)
    node.hang("*", gpu=2)
    probe = start(node, **IMPATIENT).ready()
    probe.until(lambda: probe.statuses() == ["ok", "ok", "hung", "ok"])
    assert node.gpu(2).pci in probe.nvml.detail


def test_with_nvml_hung_the_host_ports_and_kernel_log_keep_flowing(start, node):
    probe = start(node, SCOUT_LIFE_S=0.2, **IMPATIENT).ready()
    node.hang()
    probe.until(lambda: probe.statuses() == ["hung"] * 4)
    node.xid(0, 119)
    node.ports[0].polling()
    probe.until(lambda: any("119" in line for line in probe.lines) and probe.ports[0].state == "down")
    for _ in range(20):
        assert len(probe.beats(1).children()) <= 2
    assert (probe.nvml.status, probe.readings) == ("hung", [GPU.blank] * 4)
    assert probe.host_readings.mem_used_bytes > 0

    node.release()
    probe.until(lambda: probe.statuses() == ["ok"] * 4)


def test_readings_age_while_a_call_is_slow(start, node):
    node.add_process(0, os.getpid())
    probe = start(node).ready()
    node.hang("nvmlDeviceGetPowerUsage", gpu=3)
    assert probe.until(lambda: probe.host_readings.gpu_age_s >= 1).nvml.status == "ok"


def test_a_child_that_dies_in_a_call_costs_that_gpu_for_a_moment(start, node):
    node.add_process(0, os.getpid())
    probe = start(node).ready()
    node.hang("nvmlDeviceGetPowerUsage", gpu=2)
    probe.until(lambda: probe.host_readings.gpu_age_s >= 1)
    (child,) = probe.children()
    child.kill()
    probe.until(lambda: probe.statuses() == ["ok", "ok", "unknown", "ok"])
    assert probe.nvml.detail == f"nvmlDeviceGetPowerUsage crashed on GPU {node.gpu(2).pci}"
    node.release()
    probe.until(lambda: probe.statuses() == ["ok"] * 4)


def test_no_child_starts_while_too_many_survive_being_killed(spawn):
    class Unkillable:
        def __init__(self):
            self.pid = spawn().pid

        def kill(self):
            pass

    children, stuck = Children(), [Unkillable() for _ in range(MAX_UNKILLABLE)]
    for child in stuck:
        children.end(child, "0000:19:00.0")
    assert children.start() is None
    psutil.Process(stuck[0].pid).kill()
    wait_for(lambda: len(children.stuck_on()) == MAX_UNKILLABLE - 1)
