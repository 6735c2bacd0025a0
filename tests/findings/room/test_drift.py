import pytest

from gpuctl.model.chassis import Chassis
from gpuctl.model.gpu import Ecc
from gpuctl.model.report import HostInfo
from tests import fleet
from tests.findings.room.scenes import node
from tests.findings.scenes import gpus, indices, judge, only

USUAL = {"driver": "580.105.08", "cuda": "13.0", "kernel": "6.8.0-45"}


def set_up(number, gpu=None, firmware="28.39.3004", fields=None, product="XE9680", **host):
    cards = tuple(fleet.port(at, firmware=firmware, board_id="MT_0000000838") for at in range(2))
    boards = gpus({at: {"vbios": "96.00.99", **(gpu or {}).get(at, {})} for at in range(8)})
    info, chassis = HostInfo(**USUAL | host), Chassis(product=product)
    return node(number, host=info, gpus=boards, ports=cards, chassis=chassis, fields=fields)


def usual(count):
    return [set_up(number) for number in range(10, 10 + count)]


def test_one_odd_driver_with_its_cuda_is_one_finding():
    found = only(set_up(7, driver="575.57.08", cuda="12.9"), *usual(63))
    assert (found.title, found.severity) == ("driver and 1 more differ from peers", "warning")
    assert (found.nodes, found.jobs) == (("gpu-a07",), ("7",))
    assert found.evidence[0] == "driver: 63 nodes have 580.105.08, gpu-a07 has 575.57.08"


@pytest.mark.parametrize(
    ("odd", "title", "severity", "odd_gpus"),
    [
        ({"gpu": {3: {"ecc": Ecc(False)}}}, "ECC mode", "warning", [3]),
        ({"gpu": {5: {"power_limit_w": 500}}}, "power limit", "warning", [5]),
        ({"gpu": {0: {"persistence": False}}}, "persistence mode", "info", [0]),
        ({"gpu": {1: {"vbios": "96.00.74"}}}, "VBIOS", "info", [1]),
        ({"kernel": "6.5.0-1"}, "kernel", "info", []),
        ({"cuda": "12.4"}, "CUDA", "info", []),
        ({"firmware": "28.37.1014"}, "NIC firmware", "info", []),
    ],
)
def test_each_setting_is_compared(odd, title, severity, odd_gpus):
    found = only(set_up(1, **odd), *usual(3))
    assert (found.title, found.severity, indices(found)) == (
        f"{title} differs from peers",
        severity,
        odd_gpus,
    )


def test_nodes_that_differ_alike_are_one_finding():
    found = only(set_up(1, driver="575"), set_up(2, driver="575"), *usual(6))
    assert found.evidence[0] == "driver: 6 nodes have 580.105.08, gpu-a[01-02] have 575"


def test_no_alarm_in_a_split_among_too_few_on_other_hardware_or_for_what_is_unknown():
    assert judge(*(set_up(number, driver="575") for number in range(4)), *usual(5)) == []
    assert judge(set_up(1, driver="575"), *usual(2)) == []
    assert judge(set_up(1, driver="575", product="DGXH100"), *usual(8)) == []
    assert judge(set_up(1, {at: {"name": "NVIDIA H200"} for at in range(8)}, driver="575"), *usual(8)) == []
    assert judge(set_up(1, {2: {"vbios": None, "ecc": None}}, firmware=None, cuda=None), *usual(8)) == []
