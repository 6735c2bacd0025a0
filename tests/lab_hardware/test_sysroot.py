import json
import os
import subprocess
import sys
import time

import pytest

from tests.lab.waiting import wait_for

PORT = "sys/class/infiniband/mlx5_0/ports/1"


@pytest.fixture
def hardware(make_hardware):
    return make_hardware(gpus=2)


def read(hardware, path):
    return (hardware.root / path).read_text().strip()


def test_a_port_has_the_files_and_words_of_a_captured_one(hardware, corpus):
    captured = json.loads((corpus / "infiniband/sysfs_h100_mlx5_ndr-and-bond.json").read_text())
    ours = {
        str(path.relative_to(hardware.root)) for path in (hardware.root / PORT).rglob("*") if path.is_file()
    }
    assert len(ours) > 20
    assert {f"/{path}" for path in ours} <= captured.keys()
    for name in ("state", "phys_state", "rate", "link_layer"):
        assert read(hardware, f"{PORT}/{name}") == captured[f"/{PORT}/{name}"].strip()


def test_an_adapter_leads_to_its_pci_device(hardware):
    device = hardware.root / "sys/class/infiniband/mlx5_1/device"
    assert device.resolve().name == hardware.ports[1].pci == "0000:3a:00.0"
    assert os.listdir(device / "net") == [hardware.ports[1].netdev]
    assert read(hardware, "sys/bus/pci/devices/0000:3a:00.0/vendor") == "0x15b3"


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("down", ["1: DOWN", "3: Disabled"]),
        ("polling", ["1: DOWN", "2: Polling"]),
        ("init", ["2: INIT", "5: LinkUp"]),
    ],
)
def test_a_port_can_leave_the_fabric(hardware, fault, words):
    getattr(hardware.ports[0], fault)()
    assert [read(hardware, f"{PORT}/{name}") for name in ("state", "phys_state")] == words


def test_a_counter_can_hold_text_or_refuse_to_be_read(hardware):
    hardware.ports[0].set_counter("symbol_error", "N/A (no PMA)")
    hardware.ports[0].break_counter("link_downed")
    assert read(hardware, f"{PORT}/counters/symbol_error") == "N/A (no PMA)"
    with pytest.raises(OSError, match="link_downed"):
        read(hardware, f"{PORT}/counters/link_downed")
    hardware.reset()
    assert read(hardware, f"{PORT}/counters/link_downed") == "0"


def test_traffic_is_counted_in_words_of_four_bytes(hardware):
    began = time.monotonic()
    hardware.ports[0].traffic(40e9, 10e9)
    wait_for(lambda: int(read(hardware, f"{PORT}/counters/port_xmit_data")) > 2e9, "traffic")
    hardware.ports[0].stop_traffic()
    sent, received = (int(read(hardware, f"{PORT}/counters/port_{way}_data")) for way in ("xmit", "rcv"))
    assert sent * 4 <= 40e9 * (time.monotonic() - began)
    assert 0 < received < sent


def test_the_driver_joins_address_uuid_and_minor(hardware):
    gpu = hardware.gpu(1)
    lines = read(hardware, f"proc/driver/nvidia/gpus/{gpu.pci}/information").splitlines()
    facts = {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
    assert (facts["GPU UUID"], facts["Bus Location"], facts["Device Minor"]) == (gpu.uuid, gpu.pci, "3")
    assert "  580.105.08  " in read(hardware, "proc/driver/nvidia/version")


def test_a_vanished_gpu_stays_on_the_bus_unless_told_otherwise(hardware):
    hardware.vanish(0)
    hardware.vanish(1, from_bus=True)
    assert os.listdir(hardware.root / "proc/driver/nvidia/gpus") == ["0000:19:00.0"]
    assert "GPU-????????" in read(hardware, "proc/driver/nvidia/gpus/0000:19:00.0/information")
    devices = os.listdir(hardware.root / "sys/bus/pci/devices")
    assert sorted(devices) == ["0000:18:00.0", "0000:19:00.0", "0000:3a:00.0"]


def test_without_a_driver_the_gpus_are_only_on_the_bus(hardware):
    hardware.unload_driver()
    assert not (hardware.root / "proc/driver/nvidia").exists()
    assert read(hardware, "sys/bus/pci/devices/0000:19:00.0/class") == "0x030200"


def test_xid_79_is_logged_as_a_real_driver_logged_it(hardware, corpus):
    real = (corpus / "kernel-log/dmesg_xid79-fallen-off-bus_sxid20034.excerpt.log").read_text().splitlines()
    hardware.set(0, pci="0000:91:00.0", uuid="GPU-b6c3b2be-c55b-d076-fa0e-d464e4c7e08b")
    hardware.xid(0, 79)
    hardware.xid(0, 79)
    messages = [record.partition(";")[2] for record in read(hardware, "dev/kmsg").splitlines()[1:]]
    assert messages == [real[line].partition("] ")[2] for line in (0, 2, 3, 2, 3)]


def test_a_record_is_one_escaped_line_on_the_monotonic_clock(hardware):
    before = time.monotonic()
    hardware.log("one\ntwo \\ é", age_s=2)
    header, message = read(hardware, "dev/kmsg").splitlines()[-1].split(";")
    level, sequence, microseconds, flag = header.split(",")
    assert (level, sequence, flag, message) == ("4", "1", "-", r"one\x0atwo \x5c \xc3\xa9")
    assert before - 0.001 <= int(microseconds) / 1e6 + 2 <= time.monotonic()


def test_a_hidden_kernel_log_cannot_be_read_in_any_way_and_loses_nothing(hardware):
    hardware.kernel_log.hide()
    hardware.log("meanwhile")
    with pytest.raises(OSError, match="kmsg"):
        read(hardware, "dev/kmsg")
    for command in ("journalctl", "dmesg"):
        result = subprocess.run([command, "-k"], env=hardware.env(), capture_output=True)
        assert (result.returncode, result.stdout) == (1, b"")
    hardware.kernel_log.show()
    assert read(hardware, "dev/kmsg").endswith(";meanwhile")


def test_reset_is_a_new_boot_of_the_same_gpus(hardware):
    boot_id, gpu = hardware.boot_id, hardware.gpu(0)
    hardware.xid(0, 79)
    hardware.vanish(0, from_bus=True)
    hardware.reset()
    assert hardware.boot_id != boot_id
    assert hardware.gpu(0) == gpu
    assert "Xid" not in read(hardware, "dev/kmsg")
    assert read(hardware, f"sys/bus/pci/devices/{gpu.pci}/vendor") == "0x10de"


def test_other_users_can_read_everything_whatever_the_umask(make_hardware):
    umask = os.umask(0o077)
    try:
        hardware = make_hardware()
    finally:
        os.umask(umask)
    closed = [path.name for path in hardware.root.rglob("*") if not path.stat().st_mode & 0o004]
    assert closed == ["lock"]


def test_two_processes_change_the_state_without_losing_a_change(hardware, request):
    script = """
import pathlib, sys
from tests.lab.hardware.board import Board
for _ in range(30):
    with Board(pathlib.Path(sys.argv[1])).change() as state:
        state.gpus[0].pcie_replays += 1
"""
    command = [sys.executable, "-c", script, hardware.root]
    with subprocess.Popen(command, cwd=request.config.rootpath):
        subprocess.run(command, cwd=request.config.rootpath, check=True)
    assert hardware.gpu(0).pcie_replays == 60


def test_a_cuda_process_is_a_user_of_the_uvm_module(hardware):
    hardware.add_process(0, 4100)
    hardware.add_process(0, 77, kind="graphics")
    assert read(hardware, "sys/module/nvidia_uvm/refcnt") == "1"
