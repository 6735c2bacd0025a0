import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuctl.model.errors import UsageError
from gpuctl.views.filter import Filter
from gpuctl.views.listing import ordered
from gpuctl.views.tables.gpus import GPUS
from gpuctl.views.tables.jobs import JOBS
from tests import fleet

TWO = fleet.report(gpus=(fleet.gpu(0), fleet.gpu(1)))
SNAPSHOT = fleet.snapshot(
    fleet.node("gpu-a01", report=TWO, gpu_jobs={fleet.pci(1): ("4211",)}),
    fleet.node("gpu-a10", report=TWO),
    jobs=[fleet.job(), fleet.job("7_[1-9]", (), name="big run", user="bob", state="pending")],
    readings={"gpu-a01": {1: {"temp_c": 85}}, "gpu-a10": {0: {"temp_c": None, "mem_used_bytes": 0}}},
)


def labels(rows):
    return " ".join(f"{row.node.name[-2:]}:{row.state.index}" for row in rows)


@pytest.mark.parametrize(
    ("expression", "found"),
    [
        ("", "01:0 01:1 10:0 10:1"),
        ("temp>80 user=ada gpu-a[01-08]", "01:1"),
        ("temp_c > 80", "01:1"),
        ("temp<80", "01:0 10:1"),
        ("temp!=85", "01:0 10:1"),
        ("user!=bob", "01:1"),
        ("mem<1GiB", "10:0"),
        ("mem>=70G gpu=0", "01:0"),
        ("node=gpu-a[09-10] index=1,5", "10:1"),
        ("node=*A01", "01:0 01:1"),
        ("a10", "10:0 10:1"),
        ("job=421", ""),
        ("job~421", "01:1"),
    ],
)
def test_terms_are_anded_and_null_matches_nothing(expression, found):
    assert labels(Filter(GPUS, expression).rows(SNAPSHOT)) == found


@pytest.mark.parametrize("expression", ["name='big run'", "id=7_[1-9]", "state=pending"])
def test_a_job_is_found_by_text_with_spaces_or_brackets(expression):
    assert [job.user for job in Filter(JOBS, expression).rows(SNAPSHOT)] == ["bob"]


@pytest.mark.parametrize(
    ("expression", "said"),
    [
        ("tmep>80", "Did you mean temp"),
        ("temp>hot", "is a number"),
        ("temp>1,000", "takes one number"),
        ("user>3", "is text"),
        ("temp>", "has no value"),
        ("name='a", "quote"),
        ("gpu[1-", "host list"),
    ],
)
def test_a_wrong_filter_says_why(expression, said):
    with pytest.raises(UsageError, match=said):
        Filter(GPUS, expression)


@given(
    st.lists(st.sampled_from(["temp", "user", "mem", "age", *"<>=!~'\" ,[]*-1.e", "GiB", "5m"])).map("".join)
)
def test_any_filter_narrows_or_is_refused(expression):
    with contextlib.suppress(UsageError):
        assert set(map(GPUS.key, Filter(GPUS, expression).rows(SNAPSHOT))) <= set(
            map(GPUS.key, GPUS.rows(SNAPSHOT))
        )


@pytest.mark.parametrize(
    ("reverse", "order"), [(False, "01:0 10:1 01:1 10:0"), (True, "01:1 01:0 10:1 10:0")]
)
def test_missing_values_sort_last_either_way(reverse, order):
    assert labels(ordered(SNAPSHOT, GPUS.rows(SNAPSHOT), GPUS.column("temp"), reverse=reverse)) == order
