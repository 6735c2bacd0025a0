import os
import select
import tempfile
import time
from pathlib import Path

import pytest

from tests.lab.hardware import NodeHardware
from tests.lab.waiting import wait_for

TEMP = "nvmlDeviceGetTemperature(gpu({}), 0)".format
UUIDS = "[nvmlDeviceGetUUID(gpu(i)) for i in range(nvmlDeviceGetCount())]"


@pytest.fixture
def hardware(make_hardware):
    return make_hardware(gpus=4)


def test_a_call_fails_on_one_gpu_or_on_all(hardware, client):
    nvml = client(hardware)
    hardware.fail("nvmlDeviceGetHandleByIndex", "UNKNOWN", gpu=2)
    assert [nvml(TEMP(index)) for index in range(4)] == [31, 31, "UNKNOWN", 31]
    hardware.fail("nvmlDeviceGetTemperature", "RESET_REQUIRED")
    assert [nvml(TEMP(0)), nvml("nvmlDeviceGetPowerUsage(gpu(0))")] == ["RESET_REQUIRED", 69000]
    hardware.release()
    assert nvml(TEMP(2)) == 31


def test_a_hung_call_returns_once_released_and_spares_other_gpus(hardware, client):
    stuck, other = client(hardware), client(hardware)
    hardware.count_calls()
    hardware.hang("nvmlDeviceGetTemperature", gpu=1)
    stuck.send(TEMP(1))
    wait_for(lambda: hardware.calls("nvmlDeviceGetTemperature", gpu=1), "the call to begin")
    assert other(TEMP(0)) == 31
    assert not select.select([stuck.process.stdout], [], [], 0.1)[0]
    hardware.set(1, temp_c=55)
    hardware.release()
    assert stuck.receive() == 55
    assert hardware.calls("nvmlDeviceGetTemperature") == 2


def test_a_gpu_that_hangs_initialisation_is_passed_by_attaching_none(hardware, client):
    hardware.count_calls()
    hardware.hang("nvmlInit", gpu=2)
    client(hardware, init=False).send("nvmlInit()")
    wait_for(lambda: hardware.calls("nvmlInit", gpu=2), "the GPU to be attached")
    assert hardware.holders() == []
    assert client(hardware, init=False)(f"nvmlInitWithFlags(NVML_INIT_FLAG_NO_ATTACH) or {TEMP(0)}") == 31


def test_initialisation_can_be_slow(hardware, client):
    nvml = client(hardware, init=False)
    assert nvml("'started'") == "started"
    hardware.delay("nvmlInit", 0.3)
    began = time.monotonic()
    assert nvml("nvmlInit()") is None
    assert time.monotonic() - began >= 0.3


def test_a_lost_gpu_keeps_its_index(hardware, client):
    nvml = client(hardware)
    nvml("(kept := gpu(1)) and None")
    hardware.lose(1)
    assert nvml("nvmlDeviceGetUUID(kept)") == "GPU_IS_LOST"
    again = client(hardware)
    assert [again(TEMP(index)) for index in range(4)] == [31, "GPU_IS_LOST", 31, 31]


def test_a_vanished_gpu_shifts_the_indices_of_the_next_session(hardware, client):
    nvml = client(hardware)
    uuids = nvml(UUIDS)
    hardware.vanish(1)
    assert [nvml("nvmlDeviceGetCount()"), nvml(TEMP(1))] == [4, "GPU_IS_LOST"]
    assert nvml(f"nvmlShutdown() or nvmlInit() or {UUIDS}") == [uuids[0], *uuids[2:]]


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ("mismatch", "LIB_RM_VERSION_MISMATCH"),
        ("unload_driver", "DRIVER_NOT_LOADED"),
        ("remove_library", "LIBRARY_NOT_FOUND"),
    ],
)
def test_a_broken_installation_fails_to_initialise_until_reset(hardware, client, fault, error):
    getattr(hardware, fault)()
    assert client(hardware, init=False)("nvmlInit()") == error
    hardware.reset()
    assert client(hardware)(TEMP(0)) == 31


def test_a_removed_function_leaves_its_other_versions(hardware, client):
    hardware.remove_function("nvmlDeviceGetMemoryInfo_v2")
    nvml = client(hardware)
    assert nvml("nvmlDeviceGetMemoryInfo(gpu(0), nvmlMemory_v2)") == "FUNCTION_NOT_FOUND"
    assert nvml("nvmlDeviceGetMemoryInfo(gpu(0)).used") == 479 << 20


def test_an_old_driver_lacks_newer_calls_and_fields(make_hardware, client):
    nvml = client(make_hardware("a100", driver="470.82.01"))
    assert nvml("nvmlSystemGetCudaDriverVersion()") == 11040
    assert nvml("nvmlDeviceGetCurrentClocksEventReasons(gpu(0))") == "FUNCTION_NOT_FOUND"
    assert nvml("nvmlDeviceGetCurrentClocksThrottleReasons(gpu(0))") == 1
    assert nvml("fields(0, 82, 230)") == [37, "NOT_SUPPORTED"]


def test_device_files_are_held_until_the_last_shutdown(hardware, client):
    nvml = client(hardware)
    descriptors = f"/proc/{nvml.process.pid}/fd"
    held = {os.readlink(f"{descriptors}/{name}") for name in os.listdir(descriptors)}
    assert {f"{hardware.root}/dev/nvidia{minor}" for minor in range(4)} <= held
    nvml("nvmlInit() or nvmlShutdown()")
    assert hardware.holders() == [nvml.process.pid]
    nvml("nvmlShutdown()")
    assert hardware.holders() == []


def test_handles_do_not_outlive_their_session(hardware, client):
    nvml = client(hardware)
    nvml("(kept := gpu(0)) and nvmlShutdown()")
    assert nvml("nvmlDeviceGetName(kept)") == nvml("nvmlDeviceGetCount()") == "UNINITIALIZED"
    assert nvml("nvmlInit() or nvmlDeviceGetName(kept)") == "INVALID_ARGUMENT"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a client as another user")
def test_a_client_of_another_user_sees_plants_is_counted_and_lacks_privilege(nvml_library, client):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        hardware = NodeHardware(Path(folder), "gpu-a01", gpus=1, library=nvml_library)
        nvml = client(hardware, init=False)
        assert nvml("os.setgid(65534) or os.setuid(65534) or nvmlInit()") is None
        hardware.count_calls()
        hardware.set_mig(0, "7g.80gb")
        assert nvml("nvmlDeviceGetMemoryInfo(gpu(0))") == "NO_PERMISSION"
        assert nvml("nvmlDeviceGetMemoryInfo(mig(0, 0)).total") == 81152 << 20
        assert hardware.calls("nvmlDeviceGetMemoryInfo") == 2
        assert client(hardware)("nvmlDeviceGetMemoryInfo(gpu(0)).total") == 81559 << 20
