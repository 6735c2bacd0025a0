from hypothesis import given
from hypothesis import strategies as st

from gpuctl.findings.xid_catalogue import XIDS
from gpuctl.model.gpu import Fabric, RowRemaps
from gpuctl.model.report import NvmlState
from tests import fleet
from tests.findings.scenes import busy, cut_off, indices, judge, marker, only, sxid, xid, xid154

PENDING = {"remaps": RowRemaps(0, 1, True, False)}
FAILED = {"remaps": RowRemaps(0, 9, False, True)}
HUNG = NvmlState("hung", "nvmlDeviceGetPowerUsage")
NEIGHBOURS = (0, 1, 2, 4, 5, 6, 7)


def test_a_double_bit_error_and_all_that_follows_is_one_finding():
    lines = (xid(48), xid(171), xid(63), xid(94), xid(45), xid154(1))
    found = only(busy(*lines, gpu={3: {**PENDING, "recovery_action": "reset"}}))
    assert (found.title, found.severity, found.remedy) == (
        "double-bit memory error (Xid 48)",
        "critical",
        "reset",
    )
    assert (found.xids, indices(found), found.jobs) == ((45, 48, 63, 94, 154, 171), [3], ("1",))
    assert found.next_step == "Run `gpuctl repair gpu-a01` to reset GPU 3 once no job holds it."
    assert found.evidence[0] == xid(48)
    assert any("row remap" in line for line in found.evidence)


def test_a_lost_gpu_and_all_that_follows_is_one_finding():
    lines = [
        (70, xid(79)),
        *[(58, sxid(20034))] * 9,
        *(xid154(2, gpu) for gpu in range(8)),
        xid(45, 5),
        xid(74, 6),
    ]
    states = {3: {"status": "lost"}} | {gpu: {"recovery_action": "reboot"} for gpu in NEIGHBOURS}
    found = only(busy(*lines, gpu=states, nvml=NvmlState("ok")))
    assert (found.rule, found.title, found.remedy) == ("gpu-lost", "fell off the bus (Xid 79)", "reboot")
    assert (indices(found), found.jobs, found.xids) == ([3], ("1", "2"), (45, 74, 79, 154))
    for words in ("SXid", "lists 8 GPUs; the node has 7", "asks for a reboot"):
        assert any(words in line for line in found.evidence)


def test_a_lost_gpu_whose_neighbours_are_well_hurts_only_its_own_job():
    assert only(busy(xid(79), sxid(20034), gpu={3: {"status": "lost"}})).jobs == ("1",)


def test_several_lost_gpus_are_one_finding():
    found = only(busy(xid(79, 2), xid(79, 3)))
    assert (found.title, indices(found)) == ("2 GPUs are lost (Xid 79)", [2, 3])


def test_a_firmware_timeout_and_a_hung_driver_are_one_finding():
    found = only(busy(xid(119), nvml=HUNG, gpu={gpu: {"status": "hung"} for gpu in range(8)}))
    assert (found.rule, found.title, found.remedy) == ("nvml-hung", "the driver hangs (Xid 119)", "reboot")
    assert (indices(found), found.jobs) == ([3], ("1", "2"))


def test_a_switch_port_and_the_nvlink_errors_it_causes_are_one_finding():
    assert only(busy(sxid(20034), xid(74, 1), xid(45, 2), xid154(1, 1))).xids == (45, 74, 154)


def test_a_reboot_that_every_gpu_asks_for_is_named_after_its_cause():
    found = only(busy(xid(95), *(xid154(2, gpu) for gpu in range(8))))
    assert (found.title, indices(found), found.remedy) == ("uncontained memory error (Xid 95)", [3], "reboot")


def test_one_programs_xids_on_all_its_gpus_are_one_finding():
    found = only(busy(*(xid(code, gpu) for gpu in range(4) for code in (31, 43))))
    assert (found.rule, indices(found), found.jobs) == ("xid-app", [0, 1, 2, 3], ("1",))
    assert "drain" not in found.next_step


def test_unrelated_faults_stay_apart():
    def rules(node):
        return sorted((found.rule, *indices(found)) for found in judge(node))

    assert rules(busy(xid(48, 1), xid(48, 2))) == [("xid", 1), ("xid", 2)]
    assert rules(busy(xid(79), gpu={5: FAILED})) == [("gpu-lost", 3), ("remap-failed", 5)]
    assert rules(busy((86400, xid(74, 1)), xid(79))) == [("gpu-lost", 3), ("xid", 1)]
    assert rules(busy((86400, xid(48)), xid(31))) == [("xid", 3), ("xid-app", 3)]
    assert rules(busy(xid(31), gpu={3: PENDING})) == [("remap-pending", 3), ("xid-app", 3)]
    unjoined = {"fabric": Fabric("completed", "Timeout")}
    assert rules(busy(gpu={5: FAILED | unjoined})) == [("fabric-failed", 5), ("remap-failed", 5)]


def test_a_reset_that_the_driver_asks_for_does_not_hide_an_rma():
    found = only(busy(xid(64), xid154(1), gpu={3: FAILED}))
    assert (found.rule, found.remedy) == ("remap-failed", "rma")


def test_an_incident_keeps_its_id_as_signs_arrive():
    for stages in (
        [busy(xid(63)), busy(xid(63), xid(48)), busy(xid(63), xid(48), xid154(1), gpu={3: PENDING})],
        [busy(gpu={3: None}), busy(gpu={3: {"status": "lost"}}), busy(xid(79), sxid(20034))],
        [busy(nvml=HUNG), busy(xid(119), nvml=HUNG), busy(xid(119))],
    ):
        assert len({only(node).id for node in stages}) == 1


def test_a_fault_outlasts_the_link_and_says_that_it_is_old():
    fault, dead = judge(cut_off("network", xid(79)))
    assert (fault.id, fault.title) == (only(busy(xid(79))).id, "fell off the bus (Xid 79) (last seen)")
    assert dead.rule == "node-unreachable"


def test_a_fault_is_not_old_while_the_first_sample_is_on_its_way():
    assert only(busy(xid(79), node={"reach": "unprobed"})).title == "fell off the bus (Xid 79)"


def test_a_fault_goes_with_a_cloud_node_that_is_powered_down():
    assert judge(cut_off("network", xid(79), scheduled=fleet.scheduled(state="powered_down"))) == []


def test_the_next_step_has_no_drain_without_a_scheduler():
    assert only(busy(xid(54), node={"scheduled": None})).next_step == "Have GPU 3 and its cables inspected."


CODES = st.sampled_from(sorted({*XIDS, 999} - {154}))
XID_LINES = st.lists(st.tuples(st.sampled_from([3000, 200, 60]), CODES, st.integers(0, 3)), max_size=12)
STATES = st.dictionaries(
    st.integers(0, 3),
    st.sampled_from(
        [
            None,
            PENDING,
            FAILED,
            {"status": "lost"},
            {"recovery_action": "reboot"},
            {"recovery_action": "drain_p2p"},
        ]
    ),
)


@given(XID_LINES, STATES, st.sampled_from(["ok", "hung", "error", "mismatch"]))
def test_folding_never_loses_an_xid_its_severity_or_an_rma(lines, states, nvml):
    lines = sorted(lines, reverse=True)
    node = busy(*((age, xid(code, gpu)) for age, code, gpu in lines), gpu=states, nvml=NvmlState(nvml))
    findings = judge(node)
    assert {code for found in findings for code in found.xids} == {code for _, code, _ in lines}
    for _, code, _ in lines:
        if code in XIDS and XIDS[code].severity == "critical":
            assert any(code in found.xids and found.severity == "critical" for found in findings)
    assert (FAILED in states.values()) == any(found.remedy == "rma" for found in findings)


@given(XID_LINES)
def test_markers_for_every_gpu_leave_a_healthy_node_clean(lines):
    assert judge(busy(*(xid(code, gpu) for _, code, gpu in lines), *map(marker, range(4)))) == []
