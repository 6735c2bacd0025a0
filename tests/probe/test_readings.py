import os

import msgspec
import pynvml
import pytest

from gpuctl.model.gpu import Ecc, Fabric, GpuState, RetiredPages, RowRemaps
from gpuctl.model.readings import MIB, TABLES
from tests.lab.room import Room

GIB = 1 << 30
ROCE_ONLY = {"paused_pct", "pausing_pct", "cnp_per_s", "ecn_per_s"}


def missing(struct):
    return {name for name, value in msgspec.structs.asdict(struct).items() if value is None}


@pytest.mark.parametrize("python", ["this", "3.6"])
def test_shows_what_was_planted(start, node, python, request):
    node.set(
        2, util_pct=97, mem_util_pct=41, mem_used_bytes=61 * GIB, temp_c=71, mem_temp_c=78, power_w=633.2,
        sm_clock_mhz=1755, clock_reasons=0x48, pcie_gen=4, pcie_width=8, pcie_replays=12,
        corrected_volatile=1, uncorrected_volatile=2, corrected_aggregate=3, uncorrected_aggregate=4,
        sram_threshold_exceeded=True, remaps_corrected=5, remaps_uncorrected=6, remap_pending=True,
        recovery_action=4,
    )  # fmt: skip
    node.set_nvlink(2, 17, up=False, replay=7, recovery=8, crc=9)
    node.set_privileged(True)
    probe = start(node, python=request.getfixturevalue("python36") if python == "3.6" else None).ready()

    planted, gpu, read = node.gpu(2), probe.gpus[2], probe.readings[2]
    assert msgspec.structs.replace(gpu, nvlinks=()) == GpuState(
        pci=planted.pci, status="ok", index=2, uuid=planted.uuid, name="NVIDIA H100 80GB HBM3",
        minor=planted.minor, serial=planted.serial, module_id=planted.module_id, vbios="96.00.99.00.01",
        architecture="hopper", mem_total_bytes=81559 * MIB, power_limit_w=700, sm_clock_max_mhz=1980,
        temp_slowdown_c=89, pcie_gen_max=5, pcie_width_max=16, pcie_replays=12, persistence=True,
        ecc=Ecc(True, 1, 2, 3, 4, True), remaps=RowRemaps(5, 6, True, False), fabric=Fabric("completed"),
        recovery_action="drain_and_reset", mig_mode=False, mig_mode_pending=False,
        gaps={"retired_pages": "unsupported"},
    )  # fmt: skip
    assert msgspec.structs.astuple(read)[:12] == (97, 41, 61 * GIB, 71, 78, 16, 633, 1755, 2619, 0x48, 4, 8)
    assert [link.up for link in gpu.nvlinks] == [True] * 17 + [False]
    assert [gpu.nvlinks[link].speed_bytes_per_s for link in (0, 17)] == [26_562_000_000, None]
    assert gpu.nvlinks[17].errors == {"replay": 7, "recovery": 8, "crc": 9}
    assert (probe.host.driver, probe.host.cuda, probe.host.boot_id) == ("580.105.08", "13.0", node.boot_id)
    assert probe.host.python.startswith("3.6.") == (python == "3.6")
    assert probe.host.hostname == os.uname().nodename


def test_every_reading_of_the_model_has_a_reader(start, node):
    node.set_mig(1, "3g.40gb")
    node.add_process(0, os.getpid())
    Room(node).furnish()
    node.ip_traffic("eth0", 0, 0)
    probe = start(node).ready()
    rows = lambda: (probe.host_readings, probe.readings[0], probe.mig_readings[1][0], probe.port_readings[0])  # noqa: E731
    probe.until(lambda: set().union(*map(missing, rows())) == ROCE_ONLY)
    assert len(rows()) == len(TABLES)


@pytest.mark.parametrize(
    ("model", "driver", "links"),
    [
        ("v100", "470.82.01", 6),
        ("a100", "535.129.03", 12),
        ("a30", "550.90.07", 0),
        ("b200", "580.105.08", 18),
    ],
)
def test_whatever_a_generation_lacks_has_a_cause(start, make_hardware, model, driver, links):
    node = make_hardware(model, gpus=1, driver=driver)
    node.set_privileged(False)
    node.set(0, util_pct=55, clock_reasons=0x4)
    node.add_process(0, os.getpid())
    probe = start(node).ready().beats(3)

    gpu, read = probe.gpus[0], probe.readings[0]
    assert (gpu.status, read.util_pct, read.clock_reasons) == ("ok", 55, 0x4)
    assert [link.up for link in gpu.nvlinks] == [True] * links
    assert [process.pid for process in probe.processes] == [os.getpid()]
    unexplained = (missing(gpu) | missing(read)) - set(gpu.gaps) - {"error", "mig_slices", "mig_mode_pending"}
    assert unexplained == set()
    assert set(gpu.gaps.values()) <= {"unsupported", "no_permission"}


def test_volta_retires_pages_instead_of_remapping_rows(start, make_hardware):
    node = make_hardware("v100", gpus=1)
    node.set(0, retired_single_bit=3, retired_double_bit=1, retired_pending=True)
    (gpu,) = start(node).ready().gpus
    assert (gpu.retired_pages, gpu.remaps) == (RetiredPages(3, 1, True), None)


def test_blackwell_links_have_their_own_error_counters(start, make_hardware):
    node = make_hardware("b200", gpus=1)
    node.set_nvlink(0, 3, recovery=1, recovery_failed=2, effective_errors=3, symbol_errors=4)
    (gpu,) = start(node).ready().gpus
    assert gpu.nvlinks[3].errors == {"recovery": 1, "recovery_failed": 2, "effective": 3, "symbol": 4}
    assert gpu.temp_slowdown_c is None


@pytest.mark.parametrize("model", ["h100", "b200"])
def test_nvlink_traffic_is_in_bytes_per_second(start, make_hardware, model):
    node = make_hardware(model, gpus=1)
    node.nvlink_traffic(0, 100e9, 30e9)
    node.add_process(0, os.getpid())
    probe = start(node).ready()
    probe.until(lambda: probe.readings[0].nvlink_tx_bytes_per_s == pytest.approx(100e9, rel=0.05))
    probe.until(lambda: probe.readings[0].nvlink_rx_bytes_per_s == pytest.approx(30e9, rel=0.05))


def test_memory_shared_with_the_host_is_unknown_and_not_zero(start, make_hardware):
    probe = start(make_hardware("gb10", gpus=1)).ready()
    (gpu,) = probe.gpus
    assert (gpu.status, gpu.mem_total_bytes, probe.readings[0].mem_used_bytes) == ("ok", None, None)
    assert gpu.gaps["mem_used_bytes"] == gpu.gaps["mem_total_bytes"] == "unsupported"


def test_a_failed_call_or_field_costs_that_reading_alone(start, node):
    node.fail("nvmlDeviceGetPowerUsage", "NO_PERMISSION", gpu=1)
    node.fail("nvmlDeviceGetTemperature", "UNKNOWN", gpu=1)
    node.fail_field(1, pynvml.NVML_FI_DEV_MEMORY_TEMP)
    probe = start(node).ready()
    causes = {"power_w": "no_permission", "temp_c": "error", "mem_temp_c": "unsupported"}
    assert missing(probe.readings[1]) - missing(probe.readings[0]) == set(causes)
    assert probe.gpus[1].gaps == probe.gpus[0].gaps | causes

    node.release()
    probe.until(lambda: probe.readings[1].power_w == 69 and "power_w" not in probe.gpus[1].gaps)


def test_a_margin_goes_negative(start, node):
    node.set(0, temp_c=90)
    assert start(node).ready().readings[0].temp_margin_c == -3


def test_failed_fabric_registration_has_its_error(start, node):
    node.set(0, fabric_status=pynvml.NVML_ERROR_TIMEOUT)
    node.set(1, fabric_state=2)
    fabrics = [gpu.fabric for gpu in start(node).ready().gpus[:2]]
    assert fabrics == [Fabric("completed", "Timeout"), Fabric("in_progress")]


def test_an_old_driver_asks_for_a_reset_by_refusing_calls(start, make_hardware):
    node = make_hardware("a100", gpus=2, driver="535.129.03")
    node.fail("nvmlDeviceGetRemappedRows", "RESET_REQUIRED", gpu=1)
    assert [gpu.recovery_action for gpu in start(node).ready().gpus] == [None, "reset"]


def test_facts_are_sent_only_when_they_change(start, node, spawn):
    node.add_process(0, spawn().pid)
    probe = start(node).ready()
    probe.until(lambda: probe.processes[0].cpu_wait_pct == 0).beats(1)
    kinds = ("host", "gpus", "ports", "processes", "kernel")
    before = [probe.count(kind) for kind in kinds]
    node.set(0, util_pct=80)
    probe.beats(8)
    assert probe.readings[0].util_pct == 80
    assert [probe.count(kind) for kind in kinds] == before

    node.set(3, remap_failed=True)
    probe.until(lambda: probe.gpus[3].remaps.failed)
    assert probe.count("gpus") == before[1] + 1
