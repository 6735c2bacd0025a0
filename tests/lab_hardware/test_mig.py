import re

import pytest

MIB = 1 << 20


@pytest.fixture
def hardware(make_hardware):
    hardware = make_hardware(gpus=2)
    hardware.set_mig(0, "3g.40gb", "2g.20gb", "1g.10gb", "1g.10gb")
    hardware.set_privileged(False)
    return hardware


def test_devices_have_the_ids_names_and_memory_of_a_captured_h100(hardware, client, corpus):
    folder = corpus / "nvidia-smi-text/h100-mig_drv590.48.01"
    devices = re.findall(
        r"GPU Instance ID +: (\d+).*?Total +: (\d+)", (folder / "idle_q.txt").read_text(), re.S
    )
    names = re.findall(r"MIG \d\S+", (folder / "L.txt").read_text())
    assert len(devices) == 4
    nvml = client(hardware)
    for index, ((gi, mib), name) in enumerate(zip(devices, names, strict=True)):
        assert nvml(f"nvmlDeviceGetGpuInstanceId(mig(0, {index}))") == int(gi)
        assert nvml(f"nvmlDeviceGetMemoryInfo(mig(0, {index})).total") == int(mib) * MIB
        assert nvml(f"nvmlDeviceGetName(mig(0, {index}))") == f"NVIDIA H100 80GB HBM3 {name}"
    assert [nvml("mig(0, 4)"), nvml("mig(0, 7)")] == ["NOT_FOUND", "INVALID_ARGUMENT"]
    assert nvml("[nvmlDeviceGetMaxMigDeviceCount(gpu(i)) for i in (0, 1)]") == [7, 0]


def test_mig_takes_away_utilisation_remaps_and_links(hardware, client):
    nvml = client(hardware)
    for call in ("UtilizationRates(gpu({}))", "RemappedRows(gpu({}))", "NvLinkState(gpu({}), 0)"):
        assert nvml("nvmlDeviceGet" + call.format(0)) == "NOT_SUPPORTED"
        assert not isinstance(nvml("nvmlDeviceGet" + call.format(1)), str)


def test_the_whole_gpu_needs_privilege_and_its_devices_do_not(hardware, client):
    hardware.add_process(0, 4100, gi=3)
    nvml = client(hardware)
    pids = "[p.pid for p in nvmlDeviceGetComputeRunningProcesses({})]".format
    assert nvml(pids("gpu(0)")) == nvml("nvmlDeviceGetMemoryInfo(gpu(0), nvmlMemory_v2)") == "NO_PERMISSION"
    assert [nvml(pids("mig(0, 0)")), nvml(pids("mig(0, 1)"))] == [[], [4100]]
    hardware.set_privileged(True)
    assert nvml(pids("gpu(0)")) == [4100]


def test_placements_need_privilege(hardware, client):
    nvml = client(hardware)
    profile = nvml("nvmlDeviceGetGpuInstanceProfileInfo(gpu(0), NVML_GPU_INSTANCE_PROFILE_3_SLICE)")
    assert (profile["id"], profile["name"], profile["instanceCount"]) == (9, "MIG 3g.40gb", 2)
    placement = "nvmlGpuInstanceGetInfo(nvmlDeviceGetGpuInstanceById(gpu(0), 2)).placement"
    assert nvml(placement) == "NO_PERMISSION"
    hardware.set_privileged(True)
    assert nvml(placement) == {"start": 4, "size": 4}

    assert nvml("[count := c_uint(), made := (c_nvmlGpuInstance_t * 7)()] and None") is None
    nvml("nvmlDeviceGetGpuInstances(gpu(0), 19, made, byref(count))")
    assert nvml("[nvmlGpuInstanceGetInfo(one).placement.start for one in made[: count.value]]") == [2, 3]
    nvml("(at := (c_nvmlGpuInstancePlacement_t * 7)()) and None")
    nvml("nvmlDeviceGetGpuInstancePossiblePlacements(gpu(0), 14, at, byref(count))")
    assert nvml("[(one.start, one.size) for one in at[: count.value]]") == [[0, 2], [2, 2], [4, 2]]


def test_an_instance_can_hold_several_compute_instances_or_none(hardware, client):
    hardware.set_instance(0, 2, compute=[1, 2])
    hardware.set_instance(0, 3, compute=[])
    names = client(hardware)("[nvmlDeviceGetName(mig(0, i)).split()[-1] for i in range(4)]")
    assert names == ["1c.3g.40gb", "2c.3g.40gb", "1g.10gb", "1g.10gb"]


def test_gpm_measures_an_instance_between_two_samples(hardware, client):
    hardware.set_instance(0, 3, util_pct=64)
    nvml = client(hardware)
    nvml("(ask := c_nvmlGpmMetricsGet_t(NVML_GPM_METRICS_GET_VERSION, 1)) and None")
    nvml("setattr(ask.metrics[0], 'metricId', NVML_GPM_METRIC_SM_UTIL)")
    take = "setattr(ask, '{}', nvmlGpmMigSampleGet(gpu(0), 3, nvmlGpmSampleAlloc()))".format
    nvml(take("sample1"))
    nvml("setattr(ask, 'sample2', ask.sample1)")
    assert nvml("nvmlGpmMetricsGet(ask)") == "INVALID_ARGUMENT"
    nvml("time.sleep(0.11) or " + take("sample2"))
    assert nvml("nvmlGpmMetricsGet(ask).metrics[0].value") == 64


def test_ampere_has_no_gpm(make_hardware, client):
    hardware = make_hardware("a30", gpus=1)
    assert hardware.set_mig(0, "2g.12gb", "1g.6gb") == [1, 5]
    assert client(hardware)("nvmlGpmMigSampleGet(gpu(0), 1, nvmlGpmSampleAlloc())") == "NOT_SUPPORTED"


@pytest.mark.parametrize("layout", [("4g.40gb", "4g.40gb"), ("2g.20gb:1",), ("1g.10gb",) * 8])
def test_a_layout_that_does_not_fit_is_refused(hardware, layout):
    with pytest.raises(ValueError, match="does not fit"):
        hardware.set_mig(1, *layout)
