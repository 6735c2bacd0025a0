from gpuctl.findings.rules import judge_fleet
from gpuctl.findings.thresholds import Thresholds
from gpuctl.model.history import History
from tests import fleet
from tests.findings.room.scenes import node, with_host_readings

OVERHEATED, BRAKED = {0: {"clock_reasons": 0x48}}, {0: {"clock_reasons": 0x88}}


def room(inlets, readings=None):
    """Four nodes to a rack."""
    nodes = (node(at + 1, rack=f"r{at // 4 + 1}") for at in range(len(inlets)))
    return with_host_readings(fleet.snapshot(*nodes, readings=readings), "inlet_temp_c", inlets)


def judged(snapshot, history=None):
    return judge_fleet(snapshot, history or History(), Thresholds())


def test_a_hot_rack_is_one_finding_that_takes_in_its_slowed_gpus():
    (found,) = judged(room([22, 23, 22, 31, 38, 36, 35, 24], {"gpu-a05": OVERHEATED, "gpu-a06": OVERHEATED}))
    assert (found.title, found.severity, found.jobs) == ("rack r2 is hot", "critical", ("5", "6", "7"))
    assert [gpu.node for gpu in found.gpus] == ["gpu-a05", "gpu-a06"]
    assert found.evidence[0] == "r2: air of up to 38 °C at the inlets of gpu-a[05-07]"


def test_without_sensors_a_rack_is_hot_by_its_gpus_but_a_power_brake_stays_its_own():
    found = judged(room([None] * 4, {"gpu-a01": OVERHEATED, "gpu-a02": OVERHEATED, "gpu-a03": BRAKED}))
    assert sorted((one.rule, one.jobs or one.nodes) for one in found) == [
        ("hw-slowdown", ("gpu-a03",)),
        ("rack-hot", ("1", "2")),
    ]


def test_one_hot_node_is_not_a_hot_rack():
    assert [one.rule for one in judged(room([22, 36, 22, 22]))] == ["inlet-hot"]
    assert [one.rule for one in judged(room([22, 36, 22, 22], {"gpu-a02": OVERHEATED}))] == ["hw-slowdown"]


def test_a_hot_room_is_one_finding():
    assert [one.title for one in judged(room([35] * 20))] == ["5 racks are hot"]


def test_air_at_the_limit_keeps_its_finding_open():
    history, hot = History(), room([32, 32])
    history.record(hot.taken_at - 2, hot.arrays)
    assert [one.id for one in judged(room([31, 31]), history)] == ["rack-hot:r1"]
    assert judged(room([31, 31])) == []
