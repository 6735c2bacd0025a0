import pytest

from gpuctl.model.mig.demand import advise
from gpuctl.model.mig.layout import spell
from tests import fleet
from tests.model.mig.scenes import mig_node, running, sliced, waiting

HALVES = ("3g.40gb@0", "3g.40gb@4")


def advised(node, *jobs):
    return [(one.gpu.index, spell(one.layout), one.starts) for one in advise(fleet.snapshot(node, jobs=jobs))]


def test_the_layout_that_starts_the_most_wins():
    jobs = (
        waiting("1", "7g.80gb"),
        waiting("2_[1-3]", "nvidia_h100_80gb_hbm3_2g.20gb"),
        waiting("3", "1g.10gb"),
    )
    assert advised(mig_node(sliced(0, *HALVES)), *jobs) == [(0, "3x2g.20gb,1g.10gb", 4)]


@pytest.mark.parametrize(
    ("gi", "layout", "starts"), [(0, "3g.40gb,3x1g.10gb", 3), (1, "3g.40gb,4x1g.10gb", 4)]
)
def test_a_busy_instance_stays_in_its_place(gi, layout, starts):
    node = mig_node(sliced(0, *HALVES), processes=[running(gi)], used={"3g.40gb": 1})
    assert advised(node, waiting("2_[1-99]", "1g.10gb")) == [(0, layout, starts)]


def test_an_instance_that_a_job_holds_stays_though_nothing_runs_on_it():
    assert advised(mig_node(sliced(0, *HALVES), used={"3g.40gb": 2}), waiting("2", "1g.10gb")) == []


def test_no_job_is_counted_twice_or_where_a_free_instance_would_start_it():
    node = mig_node(sliced(0, *HALVES), sliced(1, *HALVES), sliced(2, "4g.40gb@0"))
    assert advised(node, waiting("2_[1-2]", "4g.40gb")) == [(0, "4g.40gb", 1)]


@pytest.mark.parametrize(("tasks", "starts"), [("[1-99%2]", 2), ("[1,3,5-6]", 4), ("[0-8:4]", 3), ("5", 1)])
def test_an_array_counts_as_the_tasks_that_may_run(tasks, starts):
    assert advised(mig_node(sliced(0)), waiting(f"2_{tasks}", "1g.10gb"))[0][2] == starts


@pytest.mark.parametrize(
    "changes",
    [{"reason": "JobHeldUser"}, {"partition": "train"}, {"gpu_type": None}, {"gpu_type": "1g.5gb"},
     {"gpus_total": 8}, {"node_count": 2}],
)  # fmt: skip
def test_a_job_that_no_layout_would_start_is_left_out(changes):
    assert advised(mig_node(sliced(0, *HALVES)), waiting("2", "1g.10gb", **changes)) == []


def test_a_drained_node_gets_no_advice():
    assert advised(mig_node(sliced(0, *HALVES), state="drained"), waiting("2", "1g.10gb")) == []
