import pytest
from msgspec.structs import replace

from gpuctl.actions.checks import health_check
from gpuctl.findings.relapses import distinct, failure_of
from gpuctl.findings.thresholds import Thresholds
from gpuctl.model.errors import UsageError
from gpuctl.model.finding import Failure
from gpuctl.monitor.incidents import OUT_OF_SIGHT
from gpuctl.monitor.overrides import read_overrides
from gpuctl.views.verdict import judge
from tests import fleet
from tests.findings.scenes import busy, cut_off, xid
from tests.fleet import NOW
from tests.monitor.watch import Watch, row, seen

WELL, DEAD, LOST = busy(), cut_off(), busy(xid(79))


def test_a_cured_fault_closes_at_once_and_is_listed_as_ended_for_a_while():
    watch = Watch()
    watch.see(LOST)
    cured = watch.see(WELL)
    assert (cured.findings, [one.ended_at for one in cured.ended]) == ((), [watch.now])
    assert OUT_OF_SIGHT not in cured.ended[0].evidence
    assert watch.see(WELL, after=6 * 3600).ended == ()


def test_a_fault_that_comes_and_goes_is_one_incident():
    watch = Watch()
    (first,) = watch.see(DEAD).findings
    for _ in range(3):
        watch.see(WELL, after=100)
        (again,) = watch.see(DEAD, after=100).findings
    assert (again.since, again.returns, watch.snapshot.ended) == (first.since, 3, ())


def test_a_fault_that_comes_back_much_later_is_a_new_incident():
    watch = Watch()
    watch.see(DEAD)
    watch.see(WELL)
    later = watch.see(DEAD, after=601)
    assert (later.findings[0].since, later.findings[0].returns) == (watch.now, 0)
    assert later.ended[0].id != later.findings[0].id


def test_a_finding_that_only_went_out_of_sight_is_not_called_cured():
    watch = Watch()
    watch.see(WELL, readings={"gpu-a01": {3: {"clock_reasons": 0x40}}})
    assert [one.evidence[0] for one in watch.see(DEAD).ended] == [OUT_OF_SIGHT]


def test_folding_and_unfolding_neither_ends_nor_restarts_a_finding():
    watch = Watch()
    began = watch.see(*row(1)).findings[0].since
    for dead, rule in ((4, "node-unreachable"), (7, "outage"), (1, "node-unreachable")):
        snapshot = watch.see(*row(dead), after=60)
        assert ([(one.rule, one.since) for one in snapshot.findings], snapshot.ended) == ([(rule, began)], ())


def test_a_silenced_finding_is_seen_does_not_count_and_still_stops_a_resume():
    watch = Watch()
    assert judge(watch.see(LOST)).status == "critical"
    watch.mark(silence_s=3600)
    snapshot = watch.see(LOST)
    assert (snapshot.findings[0].severity, snapshot.findings[0].comment) == ("critical", "ticket 7")
    assert (judge(snapshot).status, "1 silenced" in judge(snapshot).summary) == ("ok", True)
    assert not health_check(snapshot, "gpu-a01").passed
    assert judge(watch.see(LOST, after=3600)).status == "critical"


def test_a_silenced_dead_node_does_not_leave_check_unable_to_tell():
    watch = Watch()
    watch.see(*row(1))
    watch.mark(silence_s=60)
    assert judge(watch.see(*row(1))).status == "ok"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([busy(xid(63))], [busy(xid(63), xid(48))]),
        ([LOST], [busy(xid(79), xid(79, 2))]),
        ([LOST], [LOST, busy(xid(79), name="gpu-a02")]),
        ([DEAD], [cut_off(jobs=("1", "2", "3"))]),
        (row(4), row(5)),
        (row(5), row(6)),
    ],
    ids=["more severe", "another GPU", "another node", "another job", "a shared cause", "it spreads"],
)
def test_a_silence_never_hides(before, after):
    watch = Watch()
    watch.see(*before)
    watch.mark(silence_s=3600)
    assert all(one.silenced_by for one in watch.see(*before).findings)
    assert watch.see(*after).findings[0].silenced_by is None


def test_a_silence_on_a_crowd_holds_for_those_that_are_left():
    watch = Watch()
    watch.see(*row(4))
    watch.mark(silence_s=3600)
    assert [bool(one.silenced_by) for one in watch.see(*row(2)).findings] == [True, True]


def test_an_acknowledgement_still_counts_and_ends_with_its_incident():
    watch = Watch()
    watch.see(DEAD)
    watch.mark()
    watch.see(WELL)
    back = watch.see(DEAD)
    assert (bool(back.findings[0].acknowledged_by), judge(back).status) == (True, "critical")
    watch.see(WELL)
    assert watch.see(DEAD, after=700).findings[0].acknowledged_by is None


def test_one_fault_counts_once_however_many_consoles_saw_it():
    lost = Failure("a", NOW, "gpu-lost", "lost", "boot-1", dated=True)
    again = [replace(lost, at=NOW + 1), replace(lost, at=NOW + 9000, dated=False)]
    later = [replace(lost, at=NOW + 5000), replace(lost, at=NOW + 20000, boot_id="boot-2", dated=False)]
    assert distinct([*later, *again, lost], Thresholds()) == (lost, *later)


def test_only_a_nodes_own_critical_fault_is_a_failure():
    def counts(*nodes):
        snapshot = seen(*nodes)
        return [bool(failure_of(one, snapshot, dated=True)) for one in snapshot.findings]

    never_seen = replace(DEAD, report=fleet.NodeReport("failed", "network"))
    assert [counts(*nodes) for nodes in ([LOST], [DEAD], [never_seen], [busy(xid(31))], row(6))] == [
        [True], [True], [False], [False], [False],
    ]  # fmt: skip


def test_a_node_that_fails_again_and_again_is_marked_without_a_second_finding():
    thrice = tuple(Failure("gpu-a01", NOW - day * 86400, "gpu-lost", "lost") for day in (9, 4, 1))
    assert seen(WELL, failures={"gpu-a01": thrice[:2]}).findings == ()
    (note,) = seen(WELL, failures={"gpu-a01": thrice}).findings
    assert (note.severity, note.title) == ("info", "has failed 3 times in 14 days")
    (fault,) = seen(LOST, failures={"gpu-a01": thrice}).findings
    assert "failed 3 times" in fault.evidence[0]


def test_a_sites_thresholds_change_the_findings():
    limits = read_overrides({"outage_share": 0.25, "reopen_s": "1h", "outage_nodes": 3.0})
    assert limits == {"outage_share": 0.25, "reopen_s": 3600, "outage_nodes": 3}
    assert [one.rule for one in Watch(**limits).see(*row(3)).findings] == ["outage"]


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ({"inlet_hot": 3}, "nearest known one is inlet_hot_c"),
        ({"outage_share": 50}, "up to 1"),
        ({"fold_nodes": 2.5}, "whole number"),
        ({"inlet_hot_c": "warm"}, "a number above 0"),
        ({"inlet_hot_c": float("nan")}, "a number above 0"),
        ({"silent_s": "soon"}, "thresholds.silent_s"),
    ],
)
def test_a_bad_threshold_is_refused(table, said):
    with pytest.raises(UsageError, match=said):
        read_overrides(table)
