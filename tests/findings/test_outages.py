import pytest
from msgspec.structs import replace

from gpuctl.model.report import NodeReport, NvmlState
from tests import fleet
from tests.findings.scenes import busy, xid
from tests.monitor.watch import row, seen

DOWN = {"state": "down", "flags": frozenset({"not_responding"}), "reason": "Not responding"}


def rules(*nodes, **fields):
    return [one.rule for one in seen(*nodes, **fields).findings]


def undialled(nodes):
    return [replace(node, reach="unprobed", report=NodeReport()) for node in nodes]


def test_a_dead_switch_is_one_finding_however_far_the_scheduler_has_got():
    nodes = row(32, 32)
    nodes[:10] = row(10, 10, **DOWN, reason_at=fleet.NOW - 300)
    (finding,) = seen(*nodes, *row(0, prefix="b", switch="leaf2")).findings
    assert (finding.id, finding.title) == ("outage:switch:leaf1", "32 nodes down, all on switch leaf1")
    assert (len(finding.nodes), finding.jobs, finding.since) == (32, ("1", "2"), fleet.NOW - 300)
    assert "drain" not in finding.next_step


def test_a_rack_that_spans_switches_is_blamed_in_their_place():
    rack = row(4, 4, "a", "leaf1", "r1") + row(4, 4, "b", "leaf2", "r1")
    assert [one.id for one in seen(*rack, *row(0, 4, "c", "leaf3", "r2")).findings] == ["outage:rack:r1"]


def test_a_switch_is_blamed_when_the_rest_of_its_rack_stands():
    nodes = row(4, 4, "a", "leaf1", "r1") + row(0, 2, "b", "leaf2", "r1")
    (finding,) = seen(*nodes).findings
    assert (finding.id, finding.evidence[1]) == ("outage:switch:leaf1", "They also share rack r1")


@pytest.mark.parametrize(
    "nodes",
    [
        row(4, 8),
        row(2, 3),
        row(8, 8) + row(8, 8, "b", "leaf2"),
        row(6, 8, state="drained", flags=frozenset({"drain", "cloud"}), reason="Instance stopped"),
        row(6, 8, flags=frozenset({"rebooting"})),
    ],
    ids=["half", "too few", "our own network", "the cloud", "rebooting"],
)
def test_no_switch_is_blamed_for(nodes):
    assert "outage" not in rules(*nodes)


def test_the_scheduler_alone_can_show_an_outage():
    assert rules(*undialled(row(6, 8, **DOWN))) == ["outage"]


def test_the_drain_for_a_port_fault_is_its_evidence_and_no_second_finding():
    ports = (fleet.port(0, state="down", phys_state="Polling", was_up=True), *map(fleet.port, range(1, 8)))
    told = fleet.scheduled("x", state="drained", flags=frozenset({"drain"}), reason="bad cable")
    (finding,) = seen(fleet.node("x", report=fleet.report(ports=ports), scheduled=told), *row(0)).findings
    assert finding.rule == "port-down"
    assert any("bad cable" in line for line in finding.evidence)


def test_a_drain_beside_a_mere_warning_is_still_told():
    told = fleet.scheduled("x", state="drained", flags=frozenset({"drain"}), reason="PSU")
    assert sorted(rules(busy(xid(63), name="x", node={"scheduled": told}))) == ["node-drained", "xid"]


def test_one_jobs_bug_on_forty_nodes_is_one_finding_that_drains_nothing():
    nodes = [busy(xid(31, at % 4), name=f"n{at}") for at in range(40)]
    (finding,) = seen(*nodes).findings
    assert (finding.remedy, finding.jobs, len(finding.nodes)) == ("tell_owner", ("1",), 40)


def test_a_hung_driver_and_its_xid_are_one_finding():
    assert len(rules(busy(xid(119), nvml=NvmlState("hung", "nvmlDeviceGetCount")))) == 1
