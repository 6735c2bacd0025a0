import pytest
from msgspec.structs import replace

from gpuctl.model.a3 import MEGA
from gpuctl.model.cloud import Cloud
from gpuctl.model.interconnect import Datapath, Interconnect
from gpuctl.model.kernel import HostEvent, KernelLog
from gpuctl.model.place import Cable, Place
from gpuctl.model.port import Gid, PortState, Rises
from tests import fleet
from tests.findings.scenes import busy, judge, only
from tests.fleet import NOW

FELL = {"state": "down", "phys_state": "Polling", "rate_gbps": None, "counters": {"link_downed": 1}}
ROCE = {
    "link_layer": "ethernet",
    "gids": (Gid(3, "10.0.0.1"),),
    "mtu": 9000,
    "netdev_up": True,
    "netdev": "eth2",
}


def node(number, port=None, place=None, **report):
    ports = (fleet.port(0, pci="0000:18:00.0"), fleet.port(2, pci="0000:3a:00.0", **(port or {})))
    return busy(name=f"n{number}", node={"place": place or Place()}, **{"ports": ports, **report})


def leaf(name, numbers, port=None):
    return [node(number, port, Place(switch=name)) for number in numbers]


def rose(**counts):
    return {"rises": Rises(0, counts, counts)}


def test_a_dead_leaf_is_one_finding_and_a_bad_cable_elsewhere_another():
    switch, cable = judge(
        *leaf("leaf7", range(8), FELL), *leaf("leaf8", [8], FELL), *leaf("leaf8", range(9, 16))
    )
    assert (switch.title, len(switch.ports), switch.jobs) == (
        "switch leaf7: ports down on 8 nodes",
        8,
        ("1", "2"),
    )
    assert (cable.rule, cable.nodes) == ("port-down", ("n8",))


def test_two_bad_cables_do_not_accuse_their_switch():
    assert [one.rule for one in judge(*leaf("l", range(2), FELL), *leaf("l", range(2, 8)))] == [
        "port-down"
    ] * 2


def test_a_port_that_was_switched_off_everywhere_is_no_fault():
    assert judge(*leaf("leaf7", range(8), {**FELL, "phys_state": "Disabled"})) == []


def test_the_cable_map_names_the_rails_own_leaf_even_after_a_reboot():
    never_up = {**FELL, "counters": {}}
    places = [Place(switch="su1", cables={"mlx5_2/1": Cable("rail2", number)}) for number in range(3)]
    assert only(*(node(n, never_up, place) for n, place in enumerate(places))).id == "switch:rail2"


@pytest.mark.parametrize(
    ("port", "severity", "title"),
    [
        (rose(flaps=3), "critical", "is flapping"),
        ({**FELL, **rose(flaps=3)}, "critical", "is flapping"),
        (rose(flaps=1), "warning", "is up again after a drop"),
        ({"counters": {"link_downed": 6}}, "critical", "is flapping"),
        ({"width": 2, "rate_gbps": 200}, "warning", "is at half width"),
        ({"rate_gbps": 100}, "warning", "is at 100 of 400 Gb/s"),
        (rose(symbol_error=121), "warning", "is getting errors"),
        (rose(local_link_integrity_errors=1), "warning", "is getting errors"),
    ],
)
def test_one_bad_port_is_one_finding(port, severity, title):
    found = only(node(0, port), node(1), node(2))
    assert (found.severity, found.title, found.nodes) == (severity, f"port mlx5_2/1 {title}", ("n0",))


@pytest.mark.parametrize(
    "port",
    [
        rose(symbol_error=120),
        {"counters": {"symbol_error": 60000}},
        {"rises": Rises(60, {}, {"port_rcv_errors": 9000})},
    ],
)
def test_errors_that_are_few_old_or_slow_are_no_fault(port):
    assert judge(node(0, port), node(1)) == []


def test_split_cables_on_every_node_are_no_fault():
    assert judge(*(node(number, {"width": 2, "rate_gbps": 200}) for number in range(3))) == []


def test_a_lone_node_compares_its_cards_with_each_other():
    ports = (*map(fleet.port, range(7)), fleet.port(7, width=2, rate_gbps=200))
    assert only(busy(ports=ports)).title == "port mlx5_7/1 is at half width"


def test_a_saturated_counter_is_a_blind_spot_and_no_flap():
    found = only(node(0, {"counters": {"link_downed": 255}}), node(1))
    assert (found.rule, found.blind, found.jobs) == ("counter-saturated", True, ())


@pytest.mark.parametrize(("age_s", "rules"), [(600, ["port-flapping"]), (3 * 86400, [])])
def test_the_kernel_log_shows_the_flaps_of_the_last_day(age_s, rules):
    event = HostEvent("link_down", "eth2: Link down", NOW - age_s - 60, NOW - age_s, "eth2", 40)
    assert [one.rule for one in judge(node(0, ROCE, kernel=KernelLog("kmsg", host_events=(event,))))] == rules


@pytest.mark.parametrize(
    ("change", "title"),
    [
        ({"mtu": 1500}, "at MTU 1500"),
        ({"gids": ()}, "without an address"),
        ({"gids": (Gid(5, "10.0.0.1"),)}, "at another GID index"),
        ({"netdev_up": False}, "without its interface"),
    ],
)
def test_a_roce_port_set_up_unlike_its_peers(change, title):
    assert only(node(0, ROCE | change), node(1, ROCE), node(2, ROCE)).title == f"port mlx5_2/1 is {title}"


def test_a_missing_card_is_named_by_its_address_though_the_next_took_its_name():
    found = only(node(0, ports=(fleet.port(0, pci="0000:3a:00.0"),)), node(1), node(2))
    assert (found.title, found.severity) == ("NIC 0000:18:00.0 is missing", "critical")


def mega(name="n0", mtu=8244, interfaces=MEGA.interfaces, **datapath):
    ports = tuple(
        PortState(one, 1, "ethernet", "active", netdev=one, rdma=False, driver="gve", mtu=mtu)
        for one in interfaces
    )
    inside = Interconnect(settled=True, datapath=replace(Datapath(False, True, 8), **datapath))
    return busy(name=name, ports=ports, cloud=Cloud("google"), interconnect=inside)


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"mtu": 1460}, "small-mtu"),
        ({"import_helper": False}, "no-dmabuf"),
        ({"apertures": 0}, "no-dmabuf"),
        ({"interfaces": MEGA.interfaces[:5]}, "nic-missing"),
        ({"interfaces": ("enp0s12",), "name": "c-a3meganodeset-0"}, "nic-missing"),
    ],
)
def test_what_an_a3_mega_needs(change, rule):
    assert only(mega(**change)).rule == rule


def test_a_google_machine_made_with_one_nic_is_not_short_of_any():
    assert judge(mega(interfaces=("enp0s12",), mtu=1460)) == []


def test_only_a_job_of_several_nodes_needs_the_datapath_manager():
    jobs = [fleet.job("1", ("n0", "n1")), fleet.job("2", ("n0",))]
    assert only(mega(), mega("n1", manager_running=True), jobs=jobs).jobs == ("1",)
    assert judge(mega(), jobs=[replace(jobs[0], started_at=NOW - 30), jobs[1]]) == []


def test_a_port_that_never_had_a_cable_does_not_flap():
    tries = HostEvent("link_down", "eth2: Link down", NOW - 900, NOW - 60, "eth2", 12)
    bare = {**ROCE, **FELL, "phys_state": "NoCarrier", "counters": {"carrier_down_count": 1}}
    assert judge(*(node(n, bare, kernel=KernelLog("kmsg", host_events=(tries,))) for n in range(2))) == []
