import pytest

from gpuctl.model.gpu import Ecc, Fabric, GpuState, MigInstance, RetiredPages, RowRemaps
from gpuctl.model.report import HostInfo, NodeReport, NvmlState
from gpuctl.model.scheduling import Gres
from tests import fleet
from tests.findings.scenes import busy, indices, judge, only

HALVES = {"mig_mode": True, "mig": (MigInstance("3g.40gb", 1, 0), MigInstance("3g.40gb", 2, 0))}
MIXED = (Gres(6, "h100"), Gres(4, "3g.40gb", "3g.40gb"))
V100 = {"remaps": None, "fabric": None, "recovery_action": None, "retired_pages": RetiredPages(3, 1, False)}
NO_GPUS = {"gpus": (), "host": HostInfo(), "nvml": NvmlState("no_library")}


def listing(*gres):
    return {"scheduled": fleet.scheduled(gres=gres)}


@pytest.mark.parametrize(
    "node",
    [
        busy(),
        busy(gpu=dict.fromkeys(range(8), V100)),
        busy(gpu={3: {"remaps": RowRemaps(5, 2, False, False), "ecc": Ecc(True, 900, 0, 9000, 2, False)}}),
        busy(gpu={3: {"fabric": Fabric("in_progress")}}),
        busy(gpu={6: HALVES, 7: HALVES}, node=listing(*MIXED)),
        busy(gpu={6: HALVES, 7: HALVES}),
        busy(gpu=dict.fromkeys(range(8), HALVES), node=listing(Gres(16, "half"))),
        busy(gpu={7: {"mig_mode": True, "gaps": {"mig": "no_permission"}}}, node=listing(*MIXED)),
        busy(node=listing(Gres(4))),
        busy(gpu={3: {"status": "unknown", "error": "set to be excluded"}}, node=listing(Gres(7))),
        busy(node={"scheduled": None}),
        busy(**NO_GPUS, node=listing()),
        busy(gpus=(), nvml=NvmlState("starting")),
        busy(gpu={gpu: {"status": "paused"} for gpu in range(8)}, nvml=NvmlState("paused", "ada")),
        fleet.node(report=NodeReport(), reach="unprobed"),
    ],
)
def test_a_healthy_node_of_each_kind_gives_nothing(node):
    assert judge(node) == []


@pytest.mark.parametrize(
    ("state", "rule", "severity", "remedy"),
    [
        ({"status": "lost", "error": "GPU is lost"}, "gpu-lost", "critical", "reboot"),
        ({"status": "unknown", "error": "Unknown Error"}, "gpu-unreadable", "warning", "inspect"),
        ({"remaps": RowRemaps(0, 4, True, False)}, "remap-pending", "warning", "reset"),
        ({"remaps": RowRemaps(0, 9, True, True)}, "remap-failed", "critical", "rma"),
        ({"retired_pages": RetiredPages(0, 1, True)}, "retired-pages", "warning", "reset"),
        ({"retired_pages": RetiredPages(60, 3, False)}, "retired-pages", "critical", "rma"),
        ({"ecc": Ecc(sram_threshold_exceeded=True)}, "sram-threshold", "critical", "rma"),
        ({"fabric": Fabric("completed", "Timeout")}, "fabric-failed", "critical", "restart"),
        ({"recovery_action": "reset"}, "recovery-action", "critical", "reset"),
        ({"recovery_action": "reboot"}, "recovery-action", "critical", "reboot"),
        ({"recovery_action": "drain_p2p"}, "recovery-action", "warning", "drain"),
        ({"recovery_action": "drain_and_reset"}, "recovery-action", "warning", "reset"),
        ({"recovery_action": "recover_imex"}, "recovery-action", "critical", "restart"),
        ({"recovery_action": "bus_reset"}, "recovery-action", "critical", "reset"),
        ({"recovery_action": "system_reboot"}, "recovery-action", "critical", "reboot"),
        ({"recovery_action": "other"}, "recovery-action", "warning", "drain"),
    ],
)
def test_a_gpus_live_fault_names_that_gpu_and_its_job(state, rule, severity, remedy):
    found = only(busy(gpu={5: state}))
    assert (found.rule, found.severity, found.remedy) == (rule, severity, remedy)
    assert (indices(found), found.jobs) == ([5], ("2",))


def test_a_gpu_missing_from_the_schedulers_count_may_hurt_any_job():
    found = only(busy(gpu={3: None}))
    assert (found.rule, found.title, found.jobs) == ("gpu-lost", "1 of 8 GPUs missing", ("1", "2"))


def test_a_whole_gpu_is_missed_beside_mig_devices():
    assert (
        only(busy(gpu={0: None, 6: HALVES, 7: HALVES}, node=listing(*MIXED))).title == "1 of 6 GPUs missing"
    )


def test_a_lost_mig_layout_is_not_a_lost_gpu():
    assert only(busy(node=listing(*MIXED))).rule == "mig-missing"
    emptied = {gpu: {"mig_mode": True} for gpu in range(8)}
    assert only(busy(gpu=emptied, node=listing(Gres(16, "half")))).rule == "mig-missing"


def test_a_lost_gpu_explains_its_missing_mig_devices():
    found = only(busy(gpu={6: HALVES, 7: {"status": "lost"}}, node=listing(*MIXED)))
    assert (found.rule, found.remedy, found.jobs) == ("gpu-lost", "reboot", ("2",))


def test_a_partial_view_misses_no_gpu_and_says_that_it_is_partial():
    found = only(busy(gpus=(fleet.gpu(0),), host=HostInfo(partial=True)))
    assert (found.rule, found.blind) == ("partial-view", True)
    assert all("container" in text for text in (found.title, found.next_step, *found.evidence))


@pytest.mark.parametrize(("kind", "rules"), [("mi300x", []), ("h100", ["no-driver"]), (None, ["no-driver"])])
def test_another_makers_gpus_need_no_nvidia_driver(kind, rules):
    listed = {"scheduled": fleet.scheduled(gres=(Gres(8, kind),))}
    found = judge(busy(gpus=(), host=HostInfo(), nvml=NvmlState("no_library"), node=listed))
    assert [one.rule for one in found] == rules


@pytest.mark.parametrize(
    ("status", "rule", "remedy"),
    [
        ("hung", "nvml-hung", "reboot"),
        ("mismatch", "driver-mismatch", "reboot"),
        ("no_driver", "no-driver", "inspect"),
        ("no_library", "no-driver", "inspect"),
        ("error", "nvml-error", "inspect"),
    ],
)
def test_a_broken_driver_is_one_finding_and_not_eight_missing_gpus(status, rule, remedy):
    found = only(busy(gpus=(), host=HostInfo(), nvml=NvmlState(status, "the detail")))
    assert (found.rule, found.severity, found.remedy, found.jobs) == (rule, "critical", remedy, ("1", "2"))
    assert "the detail" in found.evidence[0]


def test_a_hang_on_one_gpu_names_it():
    found = only(busy(gpu={5: {"status": "hung"}}, nvml=NvmlState("hung")))
    assert (found.rule, indices(found), found.jobs) == ("nvml-hung", [5], ("1", "2"))


def test_gpus_on_the_bus_call_for_a_driver_without_a_scheduler():
    node = busy(gpus=(GpuState(fleet.pci(0)),), nvml=NvmlState("no_driver"), node={"scheduled": None})
    assert only(node).rule == "no-driver"


def test_a_mismatch_quotes_the_kernels_versions():
    line = "NVRM: API mismatch: the client has the version 580.126.09, but"
    found = only(busy((86400, line), gpus=(), nvml=NvmlState("mismatch")))
    assert found.evidence == ("NVML does not start (kernel module 580.105.08)", line)


def test_a_fabric_that_no_gpu_joined_is_one_finding():
    found = only(busy(gpu={gpu: {"fabric": Fabric("completed", "Timeout")} for gpu in range(8)}))
    assert (found.rule, len(found.gpus)) == ("fabric-failed", 8)
