import pytest

from gpuctl.model.gpu import RowRemaps
from gpuctl.model.snapshot import Source
from tests import fleet
from tests.findings.scenes import busy, judge, only, xid
from tests.fleet import NOW


def held(state, *flags, name="gpu-a01", lines=(), gpu=None, **fields):
    scheduled = fleet.scheduled(name, state=state, raw_state=state.upper(), flags=frozenset(flags), **fields)
    return busy(*lines, name=name, gpu=gpu, node={"scheduled": scheduled})


@pytest.mark.parametrize(
    ("node", "rule", "severity", "title", "jobs"),
    [
        (held("down", reason="Not responding"), "node-down", "critical", "down: Not responding", ("1", "2")),
        (
            held("mixed", "not_responding"),
            "node-down",
            "warning",
            "does not answer the scheduler",
            ("1", "2"),
        ),
        (held("drained", "invalid"), "node-invalid", "warning", "invalid registration", ("1", "2")),
        (held("draining", reason="Epilog error"), "node-drained", "warning", "draining: Epilog error", ()),
        (
            held("drained", reason="gpuctl: ada 1: fan"),
            "node-drained",
            "info",
            "drained: gpuctl: ada 1: fan",
            (),
        ),
    ],
)
def test_a_node_that_the_scheduler_holds_is_reported(node, rule, severity, title, jobs):
    found = only(node)
    assert (found.rule, found.severity, found.title, found.jobs) == (rule, severity, title, jobs)


def test_a_drain_is_dated_and_signed_and_its_reason_stays_text():
    found = only(held("drained", reason="\x1b[2Jbad\n" + "x" * 200, reason_by="bob", reason_at=NOW - 500))
    assert (found.since, found.title[-4:]) == (NOW - 500, "x...")
    assert found.evidence[0].endswith("(by bob)")
    assert "`gpuctl resume gpu-a01`" in found.next_step


def test_a_critical_fault_explains_the_drain_and_asks_for_no_second_one():
    found = only(held("drained", "invalid", gpu={3: None}, reason="gres/gpu count reported lower"))
    assert (found.rule, found.evidence[-1]) == (
        "gpu-lost",
        "The scheduler has it DRAINED: gres/gpu count reported lower",
    )
    assert found.next_step.startswith("Run `gpuctl repair gpu-a01` to reboot the node")


def test_a_lesser_fault_does_not_hide_that_the_node_is_down():
    node = held("down", lines=[xid(31, 0)], gpu={3: {"remaps": RowRemaps(0, 1, True, False)}})
    assert sorted(found.rule for found in judge(node)) == ["node-down", "remap-pending", "xid-app"]


def test_nodes_drained_for_one_reason_are_one_finding():
    nodes = [
        held("drained", name=f"n{number}", reason="rack move" if number else "fan") for number in range(6)
    ]
    assert sorted((found.title, len(found.nodes)) for found in judge(*nodes)) == [
        ("drained: fan", 1),
        ("drained: rack move", 5),
    ]


def completing(ended_ago, **fields):
    job = fleet.job(nodes=("gpu-a01", "gpu-a02"), state="completing", ends_at=NOW - ended_ago)
    return judge(held("allocated", "completing"), held("idle", name="gpu-a02"), jobs=[job], **fields)


def test_a_job_stuck_completing_names_the_nodes_that_it_still_holds():
    (found,) = completing(900)
    assert (found.rule, found.nodes, found.jobs) == ("stuck-completing", ("gpu-a01",), ("4211",))
    assert completing(60) == []


def test_a_silent_scheduler_does_not_make_a_job_look_stuck():
    (found,) = completing(900, sources=(Source("slurm", "stale", "timed out", NOW - 880),))
    assert (found.rule, found.blind, found.since) == ("scheduler-silent", True, NOW - 880)
    assert (found.title, found.evidence[0]) == ("slurm does not answer; jobs are old", "timed out")


def test_a_scheduler_that_never_answered_is_reported_once_it_has_failed():
    assert "unknown" in only(sources=(Source("slurm", "failed", "refused"),)).title
    assert judge(sources=(Source("slurm", "stale"),)) == []
