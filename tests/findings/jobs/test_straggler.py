import pytest

from benchmarks.job_findings import trial
from gpuctl.findings.jobs.causes import with_causes
from gpuctl.model.finding import GpuRef
from gpuctl.model.gpu import NvLink
from tests import fleet
from tests.findings.jobs.scene import IDLE, SPIN, Scene

HOT = {11: {"sm_clock_mhz": 1400, "clock_reasons": 0x20}}
WAITING = {11: {"util_pct": 70}}


@pytest.mark.parametrize(
    ("cause", "readings", "change"),
    [
        ("heat", {"sm_clock_mhz": 1830, "clock_reasons": 0x20}, None),
        ("power brake", {"sm_clock_mhz": 500, "clock_reasons": 0x88}, None),
        ("power limit", {"sm_clock_mhz": 1700, "clock_reasons": 0x4}, ("gpus", {"power_limit_w": 400})),
        ("low clock", {"sm_clock_mhz": 1700}, None),
        ("CPU", {"util_pct": 70}, ("processes", {"cpu_wait_pct": 40})),
        ("storage", {"util_pct": 70}, ("processes", {"halt": "blocked"})),
        ("PCIe", {"pcie_width": 8}, None),
        ("NVLink", {"util_pct": 98}, ("gpus", {"nvlinks": (NvLink(0, True), NvLink(1, False))})),
    ],
)
def test_a_straggler_is_named_with_its_cause(cause, readings, change):
    scene = Scene().change(change[0], 11, **change[1]) if change else Scene()
    assert scene.play(120, {11: readings}).checks()["straggler"] == "not_checked"
    assert scene.play(150, {11: readings}).named() == [(f"straggler: {cause}", ["gpu-a02:3"])]


def test_a_slow_port_counts_only_while_the_job_uses_it():
    scene = Scene().change("ports", 11, rate_gbps=200)
    assert [one.title for one in scene.play(270).found()] == ["straggler: NIC"]
    assert scene.play(270, tx_bytes_per_s=0).found() == []


def test_stages_that_hit_the_power_cap_or_always_had_less_work_are_no_fault():
    heavy = {"sm_clock_mhz": 1680, "clock_reasons": 0x4}
    assert Scene().play(900, {0: heavy, 1: heavy, 14: WAITING[11], 15: WAITING[11]}).found() == []


def test_a_rank_that_used_to_keep_up_is_named_without_a_cause():
    assert Scene().play(300).play(240, WAITING).named() == [("straggler: cause unknown", ["gpu-a02:3"])]


def test_a_rank_that_only_drifts_past_the_limit_is_not():
    assert Scene().play(300, {11: {"util_pct": 94}}).play(240, {11: {"util_pct": 87}}).found() == []


def test_a_checkpoint_does_not_end_a_straggler_and_a_cure_does():
    scene = Scene().play(270, HOT)
    assert scene.play(120, {11: {"clock_reasons": 0x20}}, **IDLE).checks()["straggler"] == "found"
    assert scene.play(120).checks()["straggler"] == "fine"


def test_a_fault_on_the_same_gpu_takes_the_job_finding_in_and_one_elsewhere_does_not():
    (straggler,) = Scene().play(270, {11: {"pcie_width": 8}}).found()
    fault = fleet.finding(rule="pcie-degraded", severity="warning", nodes=("gpu-a02",), gpus=straggler.gpus)
    (joined,) = with_causes([fault, straggler])
    assert (joined.rule, joined.jobs, joined.evidence) == ("pcie-degraded", ("4211",), straggler.evidence)

    (hang,) = Scene().play(330, {11: {"util_pct": 0}}, **SPIN).found()
    neighbour = fleet.finding(nodes=("gpu-a02",), gpus=(GpuRef("gpu-a02", 0, fleet.pci(0)),))
    assert with_causes([neighbour, hang]) == [neighbour, hang]


def test_the_benchmark_names_a_fault_amid_noise():
    assert trial(1, 1)[1] == "right"
