import os
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import convert

from gpuctl.model import interconnect, port
from gpuctl.model.interconnect import Interconnect
from gpuctl.probe.files import rooted
from gpuctl.probe.interconnect import wire
from gpuctl.probe.interconnect.ethernet import plain_interfaces
from gpuctl.probe.interconnect.tally import Tally
from gpuctl.probe.interconnect.watch import InterconnectWatch
from gpuctl.probe.pace import Pace
from gpuctl.probe.ports import Ports
from tests.lab.fabric.network import Network
from tests.lab.waiting import wait_for

EVERY_TIME = Pace(1e-6)


@pytest.fixture
def fit(node, monkeypatch):
    """Makes this process a reader on a node of that kind."""
    for name in ("GPUCTL_SYSROOT", "PATH"):
        monkeypatch.setenv(name, node.env()[name])
    return lambda kind: Network(node, kind)


def inside(watch=None, gpus=()):
    return convert((watch or InterconnectWatch(EVERY_TIME)).read(30, list(gpus)), Interconnect)


def test_the_wire_has_the_fields_of_the_model():
    model = vars(port) | vars(interconnect)
    names = [name for name in vars(wire) if name[0].isupper() and name != "TypedDict"]
    assert [set(getattr(wire, name).__annotations__) for name in names] == [
        set(model[name].__struct_fields__) for name in names
    ]


def test_a_rise_leaves_each_window_in_turn():
    tally = Tally()
    seen = {at: tally.add({"e": 7 if at < 20 else 12}, at) for at in range(0, 3700, 10)}
    assert seen[10] == {"watched_s": 0}
    assert seen[20] == {"watched_s": 0, "minute": {"e": 5}, "hour": {"e": 5}}
    assert seen[90] == {"watched_s": 60, "minute": {}, "hour": {"e": 5}}
    assert seen[3690] == {"watched_s": 3600}


def test_a_rise_over_a_long_gap_is_no_burst():
    tally = Tally()
    tally.add({"e": 0}, 0)
    assert tally.add({"e": 900}, 300) == {"watched_s": 0, "minute": {}, "hour": {"e": 900}}


@given(st.lists(st.none() | st.integers(0, 2**40), max_size=30))
def test_only_what_rose_between_two_readings_is_counted(counts):
    tally, rises = Tally(), {}
    for beat, count in enumerate(counts):
        rises = tally.add({} if count is None else {"e": count}, 10.0 * beat)
    pairs = (pair for pair in pairwise(counts) if None not in pair)
    assert rises.get("hour", {}).get("e", 0) == sum(max(0, then - first) for first, then in pairs)


def test_a_gpu_and_its_nic_are_under_one_switch(fit, node):
    network = fit("infiniband")
    nic = network.ports[1].pci
    network.tree.set_link(nic, gen=4, width=8)
    network.tree.set_aer(nic, "correctable", 3)
    network.tree.set_aer(network.tree.folder(nic).parent.name, "correctable", 4)
    facts = inside()
    gpu, card = facts.device(node.gpu(1).pci), facts.device(nic)
    assert (gpu.switches, card.switches, gpu.numa, gpu.gen) == (("0000:38:00.0",), gpu.switches, 0, None)
    assert (card.gen, card.width, card.gen_max, card.width_max, card.errors["correctable"]) == (
        4,
        8,
        5,
        16,
        7,
    )
    assert [len(facts.of_kind(kind)) for kind in ("gpu", "nic", "switch", "nvswitch")] == [4, 5, 4, 4]
    assert (facts.fabric_manager.running, facts.fabric_manager.version) == (True, "580.105.08")


@pytest.mark.parametrize("redirects", [None, True, False])
def test_acs_is_known_only_where_all_of_the_configuration_can_be_read(fit, redirects):
    fit("infiniband").tree.set_acs(redirects)
    assert {gpu.acs for gpu in inside().of_kind("gpu")} == {redirects}


def test_a_hidden_process_is_not_a_stopped_one(fit, node):
    fit("infiniband")
    for file in node.root.glob("proc/*/comm"):
        file.unlink()
    assert inside().fabric_manager.running is None


def test_only_the_nvlinks_whose_errors_rose_are_sent(fit):
    fit("infiniband")
    watch = InterconnectWatch(EVERY_TIME)
    for crc in (500, 530):
        links = [{"link": 0, "errors": {"crc": 9}}, {"link": 1, "errors": {"crc": crc}}]
        facts = inside(watch, [{"pci": "0000:19:00.0", "nvlinks": links}])
    assert [(one.link, one.rises.hour) for one in facts.nvlink_rises] == [(1, {"crc": 30})]


def test_a_roce_port_has_its_routable_address_and_its_congestion(fit, node):
    network, ports, marks = fit("roce"), Ports(Pace(0.05)), iter(range(0, 10**9, 1000))
    network.pause(0, paused_pct=100)

    def congested():
        network.ports[0].write("hw_counters/np_ecn_marked_roce_packets", next(marks))
        values = ports.read(30)[0][1]
        return values.get("paused_pct", 0) > 50 and values["ecn_per_s"] and values

    values = wait_for(congested, "a pause rate")
    state = ports.read(30)[0][0]
    assert (values["pausing_pct"], values["cnp_per_s"]) == (0, 0)
    assert (state["gids"], state["mtu"]) == ([{"index": 3, "address": "10.0.0.1"}], 9000)


def test_pauses_that_cannot_be_read_are_a_gap_and_not_zero(fit, node):
    network = fit("roce")
    (node.root / "run/pauses" / network.ports[0].netdev).unlink()
    state, values = Ports(Pace(2)).read(30)[0]
    assert (state["pause_gap"], "paused_pct" in values) == ("ethtool -S fails", False)


def test_a_plain_port_without_a_cable_has_never_been_up(fit):
    fit("ethernet")
    states = [
        (one["state"], one["phys_state"], one["rate_gbps"], one["was_up"])
        for one, _ in Ports(Pace(2)).read(30)
    ]
    assert states == [("active", "LinkUp", 200, True), ("down", "NoCarrier", None, False)]


def test_all_of_it_runs_under_python_3_6(start, node, python36):
    Network(node, "roce").pause(0, pausing_pct=100)
    probe = start(node, python=str(python36)).ready()
    probe.until(lambda: probe.port_readings[0].pausing_pct)
    probe.until(lambda: any("580.105.08" in str(one) for one in probe.frames if one["t"] == "interconnect"))
    assert [port.kind for port in probe.ports] == [*["roce"] * 4, "ethernet"]


def test_wifi_is_no_port(fit):
    fit("ethernet")
    first, second = plain_interfaces()
    os.symlink("../../ieee80211/phy0", rooted(f"/sys/class/net/{second}/phy80211"))
    assert plain_interfaces() == [first]
