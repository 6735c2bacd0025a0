import pytest

from gpuctl.model.cloud import Cloud, HealthCheck
from gpuctl.model.scheduling import Reservation
from tests import fleet
from tests.findings.room.scenes import node
from tests.findings.scenes import judge, only
from tests.fleet import NOW


def away(number, reason, state="down", flags=("cloud",)):
    slurm = {"state": state, "reason": reason, "flags": frozenset(flags)}
    return node(number, slurm=slurm, link="failed", failure="network", fields={"reach": "unreachable"})


def reserved(name, starts_in):
    return (Reservation(name, ("gpu-a01",), NOW + starts_in, NOW + starts_in + 600, True),)


@pytest.mark.parametrize(
    ("reason", "state", "rule"),
    [
        ("Preempted instance", "down", "cloud-preempted"),
        ("Unbacked instance", "down", "cloud-vm-gone"),
        ("Instance terminated", "down", "cloud-vm-gone"),
        ("GCP Error: QUOTA_EXCEEDED", "powered_down", "cloud-no-vm"),
        ("Waiting for reservation:r to start at 2026-03-01 00:00:00+00:00", "powered_down", "cloud-lease"),
        ("Reservation:r is after its end-time", "down", "cloud-lease"),
        ("XID", "drained", "cloud-repair"),
        ("Repair failed", "down", "cloud-repair"),
    ],
)
def test_the_toolkit_s_reason_is_the_one_finding_for_all_its_nodes(reason, state, rule):
    found = only(*(away(number, reason, state) for number in range(1, 6)))
    assert (found.rule, len(found.nodes), reason in found.evidence[0]) == (rule, 5, True)


def test_the_same_words_mean_nothing_off_the_cloud_or_within_a_longer_reason():
    assert only(away(1, "XID", "drained", flags=())).rule == "node-unreachable"
    assert only(away(1, "gpuctl: erin 1a2b: XID", "drained")).rule == "node-unreachable"
    assert judge(away(1, None, "powered_down", ("cloud", "powered_down"))) == []


@pytest.mark.parametrize(
    ("name", "rule"), [("gpu-a01_maintenance", "cloud-maintenance"), ("dws-eol-gpu-a01", "cloud-lease")]
)
def test_a_notice_warns_only_of_jobs_that_will_run_into_it(name, rule):
    def found(ends_in):
        one = only(node(1), jobs=[fleet.job("1", ends_at=NOW + ends_in)], reservations=reserved(name, 1800))
        return one.rule, one.severity, one.jobs, "in 30 min" in one.evidence[0]

    assert [found(7200), found(900)] == [(rule, "warning", ("1",), True), (rule, "info", (), True)]


def test_a_distant_end_of_lease_and_other_reservations_are_no_finding():
    assert (
        judge(node(1), reservations=reserved("dws-eol-gpu-a01", 86400) + reserved("weekly_maintenance", 60))
        == []
    )


def test_an_epilog_error_is_explained_by_the_health_check_only_if_that_failed():
    def found(result):
        check = HealthCheck(result, "2026-03-01 04:05:06", ("GPU issues detected: DCGM test failed",))
        slurm = {"state": "drained", "reason": "Epilog error"}
        return only(node(1, slurm=slurm, cloud=Cloud("google", health_check=check)))

    assert (found("failed").rule, found("passed").rule) == ("health-check", "node-drained")
    assert found("failed").evidence[0] == "2026-03-01 04:05:06: GPU issues detected: DCGM test failed"


def test_a_failed_health_check_needs_no_reason():
    cloud = Cloud("google", health_check=HealthCheck("failed", "2026-03-01 04:05:06"))
    found = only(node(1, slurm={"state": "drained", "reason": "Epilog error"}, cloud=cloud))
    assert found.evidence[0].endswith("its log gives no reason")
