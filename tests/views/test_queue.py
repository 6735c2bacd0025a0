import pytest

from gpuctl.model.capacity import fit
from gpuctl.model.gpu import MigInstance, Process
from gpuctl.model.scheduling import Allocation, Gres
from gpuctl.views.queue.free import FREE
from gpuctl.views.queue.tables import PARTITIONS, USERS, document_of
from tests import fleet


def node(name, used=0, state="mixed", job="1", reach="ok", **changes):
    scheduled = fleet.scheduled(name, state=state, gres_used=(Gres(used, "h100"),) * bool(used), **changes)
    return fleet.node(
        name, scheduled=scheduled, reach=reach, gpu_jobs={fleet.pci(at): (job,) for at in range(used)}
    )


def waiting(job_id="9", gpus=8, **changes):
    return fleet.job(job_id, (), state="pending", gpus_total=gpus, **changes)


def table(listing, snapshot, *fields):
    documents = (document_of(listing)(snapshot, row) for row in listing.rows(snapshot))
    return [tuple(one[name] for name in fields) for one in documents]


def test_every_gpu_is_counted_once_and_unknown_is_neither_busy_nor_idle():
    snapshot = fleet.snapshot(
        node("a", 4, partitions=("train", "debug")), node("b", 4, reach="stale"),
        node("c", 2, "draining", "2"), node("d", flags=frozenset({"reserved"})),
        jobs=[fleet.job("1", ("a", "b"), range(4)), fleet.job("2", ("c",), range(2), user="bea")],
        readings={"a": {0: {"util_pct": 0}, 1: {"util_pct": None}}},
    )  # fmt: skip
    use = ("allocated", "busy", "idle", "unknown")
    assert table(PARTITIONS, snapshot, "partition", "total", *use, "free", "blocked", "out_of_service") == [
        ("(all)", 32, 10, 4, 1, 5, 8, 8, 6),
        ("debug", 8, 4, 2, 1, 1, 4, 0, 0),
        ("train", 32, 10, 4, 1, 5, 8, 8, 6),
    ]
    assert table(USERS, snapshot, "user", *use) == [("ada", 8, 2, 1, 5), ("bea", 2, 2, 0, 0)]


def test_mig_devices_are_not_added_to_gpus():
    small = Gres(2, "1g.10gb", "1g.10gb")
    report = fleet.report(
        gpus=(
            fleet.gpu(0, mig_mode=True, mig=tuple(MigInstance("1g.10gb", gi, 0) for gi in range(7))),
            fleet.gpu(1),
        ),
        processes=(Process(7, fleet.pci(0), 1, 0, job="1"),),
    )
    scheduled = fleet.scheduled(gres=(Gres(1, "h100"), Gres(7, "1g.10gb", "1g.10gb")), gres_used=(small,))
    job = fleet.job("1", gpus_total=2, gpu_type="1g.10gb", allocations=(Allocation("gpu-a01", (small,)),))
    snapshot = fleet.snapshot(fleet.node(report=report, scheduled=scheduled), jobs=[job])
    assert table(PARTITIONS, snapshot, "unit", "total", "free")[:2] == [("gpu", 1, 1), ("mig", 7, 5)]
    assert table(USERS, snapshot, "unit", "busy", "unknown", "jobs_running") == [("mig", 1, 1, 1)]


def test_waiting_counts_an_arrays_tasks_and_leaves_out_held_jobs():
    jobs = [
        waiting("5_[1-9:2,20%4]", 2, submitted_at=fleet.NOW - 60, partition="train,debug"),
        waiting("6", submitted_at=fleet.NOW - 600),
        waiting("7", submitted_at=1.0, held=True),
        waiting("8", 0, submitted_at=1.0),
    ]
    fields = ("jobs_waiting", "wanted", "jobs_held", "wait_median_s", "wait_longest_s")
    assert table(PARTITIONS, fleet.snapshot(node("a"), jobs=jobs), *fields)[0] == (7, 20, 1, 330, 600)


SCATTERED = (node("a"), node("b", 3), node("c", 5), node("d", 7), node("e", 4, "allocated"))


def test_free_gpus_are_told_by_the_largest_job_that_fits():
    snapshot = fleet.snapshot(*SCATTERED, node("f", state="drained"))
    fields = [column.name for column in FREE.columns]
    assert table(FREE, snapshot, *fields) == [("train", "h100", 17, 8, 8, 8, 6, 8)]


@pytest.mark.parametrize(
    ("changes", "drained", "verdict"),
    [
        ({"gpus": 8, "node_count": 2}, False, "fits"),
        ({"gpus": 16, "node_count": 2}, False, "fragmented"),
        ({"gpus": 16, "node_count": 2}, True, "out_of_service"),
        ({"gpus": 32, "node_count": 4}, True, "busy"),
        ({"gpus": 64, "node_count": 8}, True, "too_large"),
        ({"gpus": 1, "gpu_type": "b200"}, False, "too_large"),
        ({"gpus": 16, "node_count": 1}, False, "fits"),
    ],
)
def test_a_waiting_job_is_told_what_stands_in_its_way(changes, drained, verdict):
    snapshot = fleet.snapshot(*SCATTERED, *[node("f", state="drained")] * drained)
    assert fit(snapshot, waiting(**changes)).verdict == verdict
