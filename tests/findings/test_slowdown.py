import pytest

from gpuctl.model.history import History
from tests import fleet
from tests.findings.scenes import busy, indices, judge, only

THERMAL = 0x48


def reading(mask, gpus=(5,)):
    return {"gpu-a01": {gpu: {"clock_reasons": mask, "sm_clock_mhz": 990, "temp_c": 91} for gpu in gpus}}


def open_at_each_beat(masks):
    history, verdicts = History(), []
    for beat, mask in enumerate(masks):
        fields = {"readings": reading(mask), "taken_at": fleet.NOW + 2 * beat}
        history.record(fields["taken_at"], fleet.snapshot(busy(), **fields).arrays)
        verdicts.append(len(judge(busy(), history=history, **fields)))
    return verdicts


@pytest.mark.parametrize(
    ("mask", "title"),
    [
        (THERMAL, "slowed by overheating"),
        (0x88, "slowed by the power brake"),
        (0xC, "slowed by its hardware"),
    ],
)
def test_a_slowdown_names_its_cause_its_gpu_and_its_job(mask, title):
    found = only(busy(), busy(name="gpu-a02"), readings=reading(mask))
    assert (found.rule, found.title, found.nodes) == ("hw-slowdown", title, ("gpu-a01",))
    assert (indices(found), found.jobs) == ([5], ("2",))
    assert found.evidence[0].endswith("now 990 MHz of 1,980; 91 °C")


@pytest.mark.parametrize("mask", [None, 0x1, 0x4, 0x20, 0x137])
def test_idling_a_power_cap_and_software_limits_are_no_fault(mask):
    assert judge(busy(), readings=reading(mask)) == []


def test_a_brake_on_every_gpu_is_one_finding():
    assert len(only(busy(), readings=reading(0x88, range(8))).gpus) == 8


def test_an_old_reading_is_not_judged():
    findings = judge(busy(node={"reach": "stale"}), readings=reading(THERMAL))
    assert [found.rule for found in findings] == ["node-silent"]


def test_a_single_beat_is_a_change_of_clocks():
    assert open_at_each_beat([0, 0, 0x8] + [0] * 20) == [0] * 23


def test_a_slowdown_that_comes_and_goes_stays_open_and_then_closes_once():
    assert open_at_each_beat([0, 0] + [THERMAL, 0] * 5 + [0] * 16) == [0] * 4 + [1] * 21 + [0] * 3


def test_history_from_before_a_node_joined_does_no_harm():
    history = History()
    history.record(fleet.NOW - 2, fleet.snapshot(busy(name="first")).arrays)
    assert only(busy(name="first"), busy(), history=history, readings=reading(THERMAL)).nodes == ("gpu-a01",)
