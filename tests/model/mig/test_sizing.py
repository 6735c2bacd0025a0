import pytest
from msgspec.structs import replace

from gpuctl.model.history import History
from gpuctl.model.mig.sizing import oversized_jobs
from tests import fleet
from tests.fleet import GIB, NOW
from tests.model.mig.scenes import mig_node, running, sliced

WHOLE = mig_node(fleet.gpu(0), processes=[running(None)])


def judged(node, *beats, **job):
    """Each beat is a whole GPU's gibibytes and utilisation, ten seconds apart."""
    history, jobs = History(), [fleet.job("7", ("gpu-m01",), (0,), **job)]
    for place, (gib, util) in enumerate(beats, 1 - len(beats)):
        readings = {"gpu-m01": {0: {"mem_used_bytes": gib * GIB, "util_pct": util}}}
        snapshot = fleet.snapshot(node, jobs=jobs, readings=readings, taken_at=NOW + 10 * place)
        history.record(snapshot.taken_at, snapshot.arrays)
    return [(one.holds, one.fits, one.watched_s) for one in oversized_jobs(snapshot, history)]


@pytest.mark.parametrize(
    ("gib", "util", "fits"), [(4, 5, "1g.10gb"), (9, 5, "1g.20gb"), (4, 20, "2g.20gb"), (25, 5, "3g.40gb")]
)
def test_the_suggestion_has_room_for_the_peak_of_memory_and_of_compute(gib, util, fits):
    assert judged(WHOLE, (1, 1), (gib, util), (1, 1)) == [(None, fits, 20)]


@pytest.mark.parametrize("beat", [(35, 5), (4, 60), (0, 0)])
def test_a_job_that_needs_its_gpu_or_shows_no_use_yet_is_left_out(beat):
    assert judged(WHOLE, beat) == []


def test_young_jobs_jobs_with_several_gpus_and_silent_nodes_are_left_out():
    assert judged(WHOLE, (4, 5), started_at=NOW - 60) == []
    assert judged(WHOLE, (4, 5), gpus_total=2) == []
    assert judged(replace(WHOLE, reach="stale"), (4, 5)) == []


def test_the_job_before_does_not_count():
    assert judged(WHOLE, (70, 99), *[(4, 5)] * 31, started_at=NOW - 305) == [(None, "1g.10gb", 300)]


def test_an_instance_is_judged_by_its_own_readings():
    # The builder's instances use 4 GiB and half of their compute.
    node = mig_node(sliced(0, "3g.40gb@4", "1g.10gb@0"), processes=[running(0)])
    assert judged(node, (70, 99)) == [("3g.40gb", "2g.20gb", 0)]
    assert judged(mig_node(sliced(0, "1g.10gb@0"), processes=[running(0)]), (70, 99)) == []
