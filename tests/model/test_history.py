import numpy as np

from gpuctl.model.history import COARSE_POINTS, FINE_BEATS, Series
from gpuctl.model.readings import GPU


def record(series, at, *utils, live=True):
    values = np.full((len(utils), len(GPU)), np.nan)
    values[:, GPU.column["util_pct"]] = utils
    series.record(at, values, np.full(len(utils), live))


def test_a_silent_beat_and_a_newer_gpu_are_gaps_not_zeros():
    series = Series(GPU)
    record(series, 0, 10)
    record(series, 2, 10, live=False)
    record(series, 4, 30, 50)
    times, values = series.points("util_pct", [0, 1])
    assert times.tolist() == [0, 2, 4]
    np.testing.assert_array_equal(values, [[10, np.nan], [np.nan, np.nan], [30, 50]])


def test_old_beats_become_means_and_memory_stays_bounded():
    series = Series(GPU)
    for beat in range(3000):
        record(series, 2.0 * beat, beat % 3 * 50)
    times, values = series.points("util_pct")
    assert len(times) <= FINE_BEATS + COARSE_POINTS
    assert times[-1] - times[0] >= 29 * 60
    assert (np.diff(times) > 0).all()
    assert values[0, 0] == 50
