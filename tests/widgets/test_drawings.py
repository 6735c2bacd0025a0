import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment
from rich.text import Text

from gpuctl_widgets.bars import bar
from gpuctl_widgets.charset import Charset
from gpuctl_widgets.plots import Plots, Trace, curve, resample, sparkline
from gpuctl_widgets.slices import Slice, slices


def trace(times, values):
    return Trace("load", np.array(times, float), np.array(values, float), Text("now"), "{:.0f} W".format)


def test_missing_reading_is_a_gap_and_zero_is_not():
    assert sparkline(np.array([0, np.nan, 1])).plain == "▁·▆"
    assert curve(np.array([0, 0, np.nan, np.nan, 1, 1]), 2) == ["  ⠉", "⣀  "]


def test_point_is_held_only_for_a_while():
    values = resample(trace([1, 2, 55], [10, 20, 7]), 0, 60, 6, hold=20)
    np.testing.assert_array_equal(values, [15, 20, np.nan, np.nan, np.nan, 7])


def test_missing_point_is_not_papered_over_by_the_one_before():
    values = resample(trace([5, 15], [10, np.nan]), -10, 30, 4, hold=60)
    np.testing.assert_array_equal(values, [np.nan, 10, np.nan, np.nan])


def test_tall_plot_has_a_scale_and_an_empty_one_says_so():
    console = Console(width=50)
    with console.capture() as capture:
        console.print(Plots([trace([1, 9], [100, 700]), trace([], [])], 0, 10, 10, lines_each=4))
    drawn = capture.get().splitlines()
    assert drawn[1].split()[:2] == ["700", "W"]
    assert "no readings" in drawn[5]


def test_bar_tells_unknown_none_some_and_all_apart():
    drawn = [bar(share, 4).plain for share in (None, 0, 0.01, 0.99, 1)]
    assert drawn == ["    ", "┄┄┄┄", "━┄┄┄", "━━━┄", "━━━━"]


def test_slices_are_to_scale_and_in_place():
    parts = [Slice(4, 4, ("3g.40gb ada", "3g"), busy=True), Slice(0, 1, ("1g.10gb", "1g"))]
    assert slices(parts, 8, 42).plain == "[1g┄]" + "·" * 15 + "[3g.40gb ada ━━━━━━]"


@given(st.text(max_size=30))
def test_ascii_filter_keeps_the_width_of_each_character(text):
    [segment] = Charset(ascii_only=True).apply([Segment(text)], None)
    assert segment.text.isascii()
    assert segment.text.isprintable()
    assert len(segment.text) == sum(map(cell_len, text))


def test_control_characters_never_reach_the_terminal():
    [segment] = Charset(ascii_only=False).apply([Segment("a\x1b]0;x\x07é\x9b")], None)
    assert segment.text == "a]0;xé"
