import pytest

from gpuctl.model.kernel import KernelLog
from gpuctl.model.report import NvmlState
from tests import fleet
from tests.findings.scenes import busy, cut_off, judge, only, xid

NAMES = tuple(f"gpu-a{number:02}" for number in range(1, 41))


def test_a_pause_is_a_finding_only_once_it_is_overdue():
    assert judge(busy(nvml=NvmlState("paused", "paused by eve"))) == []
    found = only(busy(nvml=NvmlState("ok", "ignoring a pause that eve has held for over 10 minutes")))
    assert (found.rule, "eve" in found.evidence[0]) == ("pause-held", True)


def test_a_dead_node_names_its_jobs_and_the_error():
    found = only(cut_off(), busy(name="gpu-a02"))
    assert (found.rule, found.severity, found.blind) == ("node-unreachable", "critical", False)
    assert (found.nodes, found.jobs, found.evidence) == (
        ("gpu-a01",),
        ("1", "2"),
        ("gpu-a01: network failed",),
    )


def test_a_dead_node_that_the_scheduler_has_down_is_one_finding():
    found = only(cut_off(scheduled=fleet.scheduled(state="down", raw_state="DOWN*", reason="Not responding")))
    assert (found.rule, found.evidence[-1]) == (
        "node-unreachable",
        "The scheduler has it DOWN*: Not responding",
    )


def test_a_drained_empty_node_that_is_off_is_no_emergency():
    assert only(cut_off(scheduled=fleet.scheduled(state="drained"), jobs=())).severity == "warning"


@pytest.mark.parametrize(
    ("failure", "rule"),
    [
        ("jump", "jump-down"),
        ("auth", "ssh-auth"),
        ("host_key_unknown", "host-key-unknown"),
        ("host_key_changed", "host-key-changed"),
        ("no_python", "no-python"),
        ("probe", "probe-failed"),
    ],
)
def test_a_failure_on_our_side_is_one_blind_finding_that_hurts_no_job(failure, rule):
    found = only(*(cut_off(failure, name=name) for name in NAMES))
    assert (found.rule, found.nodes, found.blind, found.jobs) == (rule, NAMES, True, ())
    assert found.id == only(cut_off(failure)).id


@pytest.mark.parametrize(
    ("state", "flags"),
    [
        ("powered_down", {"cloud", "powered_down", "not_responding"}),
        ("down", {"rebooting"}),
        ("allocated", {"powering_up", "not_responding"}),
        ("idle", {"powering_down"}),
    ],
)
def test_a_node_that_the_scheduler_switched_off_or_restarts_is_no_fault(state, flags):
    assert judge(cut_off(scheduled=fleet.scheduled(state=state, flags=frozenset(flags)))) == []


def test_a_powered_down_node_that_is_down_is_reported_as_the_scheduler_has_it():
    scheduled = fleet.scheduled(state="down", flags=frozenset({"powered_down"}), reason="GCP Error: quota")
    assert only(cut_off(scheduled=scheduled)).title == "down: GCP Error: quota"


def test_a_node_that_admits_only_users_with_a_job_is_no_fault():
    assert judge(cut_off("no_job", reach="unprobed")) == []


def test_a_connected_node_that_has_long_sent_nothing_is_not_taken_for_healthy():
    found = only(busy(node={"reach": "stale"}))
    assert (found.rule, found.blind, found.since) == ("node-silent", True, fleet.NOW - 90)


def test_unreadable_kernel_logs_are_one_blind_finding():
    found = only(*(busy(name=name, kernel=KernelLog(error="Permission denied")) for name in NAMES))
    assert (found.rule, found.nodes, found.blind) == ("kernel-log-unreadable", NAMES, True)
    assert found.evidence == ("Permission denied",)


def test_other_blind_spots_are_named():
    assert only(busy(kernel=KernelLog("kmsg", dropped=9))).rule == "kernel-log-gap"
    assert only(busy(gpus=(), nvml=NvmlState("no_library"))).rule == "no-nvml"


def test_many_dead_nodes_are_one_finding_with_one_command():
    found = only(*(cut_off(name=name) for name in NAMES))
    assert (found.nodes, len(found.evidence), found.evidence[-1]) == (NAMES, 12, "... and 29 more")
    assert "`gpuctl drain 'gpu-a[01-40]' --reason node-unreachable`" in found.next_step
    assert found.id == only(*(cut_off(name=name) for name in NAMES[5:])).id
    assert len(judge(*(cut_off(name=name) for name in NAMES[:3]))) == 3


def test_one_jobs_bug_on_many_nodes_is_one_finding_but_broken_gpus_are_not():
    found = only(*(busy(xid(31), name=name) for name in NAMES))
    assert (found.remedy, found.jobs, len(found.gpus)) == ("tell_owner", ("1",), 40)
    assert len(judge(*(busy(xid(79), name=name) for name in NAMES[:5]))) == 5
