"""The comparison of `make test-gpu`, tried on captures of real nvidia-smi."""

import pytest

from tests.gpu.comparison import TOLERANCES, differences
from tests.gpu.machine import compare_with_smi, has_gpu
from tests.gpu.smi import smi_facts

MIB = 1 << 20
H100 = "h100-80gb-hbm3_x8_drv580.105.08_v13.xml"
A100 = "a100-sxm4-40gb_x1_drv570.148.08_v12.xml"
OLD_A100 = "a100-sxm4-40gb_x8_drv470.82.01_v11.xml"
A100_MIG = "a100-sxm4-80gb_x1_drv535.54.03_v12_mig.xml"


@pytest.fixture
def capture(corpus):
    return lambda name, *others: smi_facts((corpus / "nvidia-smi-xml" / name).read_text(), *others)


@pytest.mark.parametrize(
    ("name", "pci", "expected"),
    [
        (H100, "0000:53:00.0", {
            "module_id": 7, "architecture": "hopper", "driver": "580.105.08", "cuda": "13.0",
            "power_w": 68.57, "temp_margin_c": 58, "mem_total_bytes": 81559 * MIB, "pcie_replays": 150,
            "pcie_width": 16, "clock_reasons.idle": True, "clock_reasons.hw_slowdown": False,
            "recovery_action": "none", "fabric.state": "completed", "fabric.failed": False,
            "ecc.uncorrected_volatile": 0, "remaps.pending": False, "retired_pages.single_bit": None,
        }),
        (A100, "0000:06:00.0", {"power_w": 49.68, "temp_slowdown_c": 89, "temp_margin_c": None}),
        (OLD_A100, "0000:07:00.0", {
            "power_w": 316.64, "power_limit_w": 400, "module_id": 4, "util_pct": 100,
            "clock_reasons.idle": False, "pids": (9085, 9217, 106246), "pid9217.mem_used_bytes": 21 * MIB,
        }),
        (A100_MIG, "0000:01:00.0", {
            "util_pct": None, "mig_mode": True, "mig_devices": ((3, 0), (4, 0), (5, 0), (6, 0)),
            "mig4/0.mem_total_bytes": 19968 * MIB, "power_w": 67.03,
        }),
        ("gb200_x4_drv580.173.02_v13.xml", "0000:29:00.0", {"power_w": 165.93, "power_limit_w": 1200}),
        ("MOCK_gb200_x2_drv580.65.06_v13_lost.xml", "0000:0a:00.0", {
            "ecc.uncorrected_volatile": 5, "ecc.uncorrected_aggregate": 8, "remaps.failed": True,
        }),
    ],
)  # fmt: skip
def test_nvidia_smi_is_read_to_the_values_in_its_output(capture, name, pci, expected):
    facts = capture(name)[pci]
    assert {key: facts[key] for key in expected} == expected


def test_links_and_mig_names_come_from_their_own_listings(capture, corpus):
    texts = corpus / "nvidia-smi-text"
    listing = (texts / "h100-mig_drv590.48.01/L.txt").read_text()
    facts = capture(A100_MIG, listing, (texts / "nvlink-s_a100.txt").read_text())["0000:01:00.0"]
    assert facts["nvlinks_up"] == tuple(range(12))
    assert facts["nvlink11.speed_bytes_per_s"] == 25e9
    assert facts["mig4/0.profile"] == "2g.20gb"
    assert facts["mig4/0.uuid"] == "MIG-00000001-0000-0000-0000-000000000001"


def test_in_every_capture_each_changed_or_missing_value_is_reported(capture, corpus):
    names = [path.name for path in (corpus / "nvidia-smi-xml").glob("*.xml") if "cut-down" not in path.name]
    assert len(names) > 15
    for name in names:
        look = capture(name)
        assert differences(look, [look]) == [], name
        changed = {pci: {key: _beyond(key, value) for key, value in gpu.items()} for pci, gpu in look.items()}
        values = [value for gpu in look.values() for value in gpu.values()]
        assert len(differences(changed, [look])) == len(values), name
        assert len(differences({pci: {} for pci in look}, [look])) == len(values) - values.count(None), name


def _beyond(name, value):
    if value is None:
        return 0
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + TOLERANCES.get(name.rpartition(".")[2], 0) + 1
    return (*value, 1) if isinstance(value, tuple) else value + "x"


@pytest.mark.parametrize(
    ("watts", "agrees"), [(74, False), (76, True), (250, True), (424, True), (426, False)]
)
def test_a_moving_reading_must_lie_near_the_range_that_nvidia_smi_saw(watts, agrees):
    looks = [{"gpu": {"power_w": 100}}, {"gpu": {"power_w": 400}}]
    complaint = [f"gpu power_w: the probe has {watts}, nvidia-smi 100 or 400"]
    assert differences({"gpu": {"power_w": watts}}, looks) == ([] if agrees else complaint)


def test_a_gpu_that_one_side_lacks_is_a_difference():
    assert differences({"a": {}}, [{"b": {}}]) == [
        "a: only the probe lists it",
        "b: only nvidia-smi lists it",
    ]


def test_without_nvidia_smi_there_is_no_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not has_gpu()


@pytest.fixture
def captured_h100s(corpus, capture, make_hardware, monkeypatch):
    """A node whose nvidia-smi replays a capture of eight H100s, and whose NVML holds the same values."""
    hardware = make_hardware("h100")
    hardware.set_privileged(True)
    same = ("uuid", "serial", "minor", "module_id", "temp_c", "mem_temp_c", "pcie_replays", "sm_clock_mhz")
    for slot, (pci, facts) in enumerate(capture(H100).items()):
        values = {key: int(facts[key]) if isinstance(facts[key], float) else facts[key] for key in same}
        hardware.vanish(slot, from_bus=True)
        hardware.set(slot, presence="present", pci=pci, power_w=facts["power_w"], **values)
    texts = corpus / "nvidia-smi-text/h100-80gb-hbm3_drv590.48.01"
    replay = hardware.root / "bin/nvidia-smi"
    replay.write_text(
        f"#!/bin/sh\ncase $1 in -q) cat '{corpus / 'nvidia-smi-xml' / H100}';; -L) cat '{texts}/L.txt';;\n"
        f"nvlink) cat '{texts}/nvlink-s.txt';; esac\n"
    )
    replay.chmod(0o755)
    for name, value in hardware.env().items():
        monkeypatch.setenv(name, value)
    return hardware


async def test_the_real_probe_differs_from_a_capture_only_where_the_hardware_does(captured_h100s):
    captured_h100s.set(0, remap_pending=True, power_w=300)
    captured_h100s.set_nvlink(0, 17, up=False)
    captured_h100s.add_process(5, 4100)
    assert has_gpu()
    outcome = await compare_with_smi(interval=0.5, cost_seconds=0.1)
    assert outcome.differences == [
        "0000:53:00.0 nvlink17.speed_bytes_per_s: the probe has no value, nvidia-smi 26562000000",
        f"0000:53:00.0 nvlinks_up: the probe has {tuple(range(17))}, nvidia-smi {tuple(range(18))}",
        "0000:53:00.0 power_w: the probe has 300, nvidia-smi 68.57",
        "0000:53:00.0 remaps.pending: the probe has True, nvidia-smi False",
        "0000:a8:00.0 pids: the probe has (4100,), nvidia-smi ()",
    ]
    assert outcome.gpus == 8
    assert outcome.compared > 400
    assert outcome.memory_mib > 0
