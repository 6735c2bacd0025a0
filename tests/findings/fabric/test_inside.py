import pytest
from msgspec.structs import replace

from gpuctl.findings.fabric.gpudirect import gpudirect
from gpuctl.model.gpu import Fabric, NvLink
from gpuctl.model.history import History
from gpuctl.model.interconnect import FabricManager, Interconnect, NvLinkRises, PciDevice
from gpuctl.model.port import Rises
from gpuctl.model.report import HostInfo
from tests import fleet
from tests.findings.scenes import busy, indices, judge, only, xid
from tests.fleet import NOW, pci

NIC = "0000:18:00.0"
LINK = {"gen_max": 5, "width_max": 16, "switches": ("0000:15:00.0",), "acs": False}
GEN5 = {index: {"pcie_gen_max": 5, "pcie_width_max": 16} for index in range(8)}


def board(*lines, name="gpu-a01", gpu=None, nic=None, slot=None, host=None, **inside):
    devices = (
        replace(PciDevice(pci(0), "gpu", **LINK), **(slot or {})),
        replace(PciDevice(NIC, "nic", gen=5, width=16, **LINK), **(nic or {})),
        PciDevice("0000:05:00.0", "nvswitch"),
    )
    healthy = Interconnect(
        devices, fabric_manager=FabricManager(True), peermem=True, open_driver=True, settled=True
    )
    report = {"host": host} if host else {}
    return busy(
        *lines,
        name=name,
        gpu=gpu,
        ports=(fleet.port(0, pci=NIC),),
        interconnect=replace(healthy, **inside),
        **report,
    )


def links(*down, **fields):
    return {"nvlinks": tuple(NvLink(link, link not in down) for link in range(18)), **fields}


def test_a_lost_nvlink_hurts_its_gpus_job():
    found = only(board(gpu={5: links(7)}))
    assert (found.title, indices(found), found.jobs) == ("NVLink 7 is down", [5], ("2",))


def test_a_lost_nvswitch_takes_links_from_every_gpu():
    assert only(board(gpu=dict.fromkeys(range(8), links(0, 1, 2, 3)))).title == "32 NVLinks down"


@pytest.mark.parametrize(
    "gpu",
    [
        {3: links(*range(18), mig_mode=True)},
        dict.fromkeys(range(8), links(*range(8, 18), name="NVIDIA H800")),
    ],
)
def test_links_that_are_off_by_design_are_no_fault(gpu):
    assert judge(board(gpu=gpu)) == []


def test_links_that_a_lost_gpu_took_down_are_part_of_its_finding():
    assert only(board(xid(79), gpu={3: {"status": "lost"}, 4: links(1, 2)})).rule == "gpu-lost"


def test_rising_nvlink_errors_name_the_link():
    found = only(board(nvlink_rises=(NvLinkRises(pci(1), 4, Rises(0, {"crc": 7000}, {"crc": 7000})),)))
    assert found.evidence == ("GPU 1 link 4: crc rose by 7,000 within the last minute; the limit is 6,000",)


def test_a_stopped_fabric_manager_explains_the_links_and_says_why_it_will_not_start():
    untrained = dict.fromkeys(range(8), links(*range(18), fabric=Fabric("in_progress")))
    found = only(board(gpu=untrained, fabric_manager=FabricManager(False, "570.86.15")))
    assert (found.rule, found.jobs) == ("fabric-manager", ("1", "2"))
    assert "install Fabric Manager 580.105.08" in found.next_step
    assert judge(board(gpu=untrained, fabric_manager=FabricManager(False), settled=False)) == []


def test_a_fabric_manager_that_is_hidden_is_not_stopped():
    assert judge(board(fabric_manager=FabricManager(None))) == []


def test_a_gpus_pcie_link_is_judged_only_under_load():
    def found(before=None, slot=None, **reading):
        node, history = board(gpu=GEN5, slot=slot), History()
        if before is not None:
            history.record(
                NOW - 2, fleet.snapshot(node, readings={"gpu-a01": {0: {"util_pct": before}}}).arrays
            )
        return [one.title for one in judge(node, history=history, readings={"gpu-a01": {0: reading}})]

    assert found(pcie_width=8) == ["PCIe link is Gen5 x8, not Gen5 x16"]
    assert found(pcie_gen=1, before=90) == ["PCIe link is Gen1 x16, not Gen5 x16"]
    assert found(pcie_gen=1, util_pct=0) == found(pcie_gen=1, before=0) == []
    assert found(pcie_width=8, slot={"width_max": 8}) == []


def test_a_nics_slow_pcie_link_counts_only_on_bare_metal():
    assert only(board(nic={"width": 8})).title == "slow PCIe link to mlx5_0"
    assert judge(board(nic={"width": 8}, virtual_machine=True)) == []


def test_aer_errors_count_when_fatal_or_rising():
    assert judge(board(slot={"errors": {"correctable": 5000, "nonfatal": 2, "fatal": 0}})) == []
    assert only(board(slot={"errors": {"fatal": 1}})).jobs == ("1",)
    assert (
        only(board(nic={"rises": Rises(0, {"correctable": 61}, {"correctable": 61})})).rule == "pcie-errors"
    )


@pytest.mark.parametrize(
    ("change", "verdict", "why"),
    [
        ({"peermem": False}, "yes", "DMA-BUF"),
        ({"peermem": False, "open_driver": False}, "no", "open kernel module"),
        ({"peermem": False, "host": HostInfo(kernel="5.4.0-200-generic")}, "no", "Linux 5.12, not 5.4"),
        ({"nic": {"acs": True}}, "slow", "ACS"),
        ({"nic": {"acs": True}, "virtual_machine": True}, "yes", "peer-memory"),
        ({"nic": {"translated": True}}, "slow", "IOMMU"),
        ({"nic": {"switches": ()}}, "slow", "shares a PCIe switch with GPU 0"),
    ],
)
def test_gpudirect_says_why(change, verdict, why):
    direct = gpudirect(board(**change))
    assert (direct.verdict, why in direct.reasons[0]) == (verdict, True)


def test_acs_that_cannot_be_read_is_not_checked():
    assert gpudirect(board(nic={"acs": None})).unchecked == ("ACS, which only root can read",)


def test_gpudirect_is_a_finding_only_where_peers_have_it():
    without = {"peermem": False, "open_driver": False}
    assert only(board(**without), board(name="gpu-a02")).rule == "gpudirect-off"
    assert judge(board(**without), board(name="gpu-a02", **without)) == []


def test_links_to_the_gpus_of_other_guests_are_no_fault():
    uneven = {index: links(*range(4 + index // 4, 18), fabric=None) for index in range(8)}
    assert only(board(gpu=uneven, devices=())).rule == "nvlink-down"
    assert judge(board(gpu=uneven, devices=(), virtual_machine=True)) == []


def test_a_lone_gpu_needs_no_nvlink():
    alone = {0: links(*range(18)), **dict.fromkeys(range(1, 8))}
    assert judge(replace(board(gpu=alone), scheduled=None)) == []


def test_a_gpu_that_draws_a_desktop_at_idle_clocks_may_keep_a_slow_link():
    dozing = {"util_pct": 40, "pcie_gen": 1, "clock_reasons": 0x1 | 0x4}
    assert judge(board(gpu=GEN5), readings={"gpu-a01": {0: dozing}}) == []
    assert only(board(gpu=GEN5), readings={"gpu-a01": {0: dozing | {"util_pct": 95}}}).rule == "pcie-degraded"


def test_the_pcie_error_of_leaving_the_bus_is_no_second_finding():
    gone = board(xid(79, 0), gpu={0: {"status": "lost"}}, slot={"errors": {"fatal": 1}})
    assert only(gone).rule == "gpu-lost"
