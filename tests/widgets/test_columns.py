from hypothesis import given
from hypothesis import strategies as st
from rich.text import Text

from gpuctl_widgets.columns import GAP, Heading, fit, fitted

HEADINGS = st.builds(
    Heading,
    st.just("H"),
    priority=st.integers(0, 3),
    least=st.none() | st.integers(1, 20),
    fill=st.booleans(),
)


@given(st.lists(st.tuples(HEADINGS, st.integers(1, 60)), min_size=1, max_size=12), st.integers(1, 200))
def test_columns_never_overflow(columns, room):
    widths = fit(*zip(*columns, strict=True), room)
    assert widths
    assert sum(widths.values()) + GAP * (len(widths) - 1) <= room


def test_least_needed_column_goes_first_unless_it_is_kept():
    headings = [Heading("A"), Heading("B", priority=2), Heading("C", priority=1)]
    assert fit(headings, [5, 5, 5], 14) == {0: 5, 2: 5}
    assert fit(headings, [5, 5, 5], 14, keep=1) == {0: 5, 1: 5}


def test_text_is_cut_before_a_number_is_dropped():
    assert fit([Heading("A", least=4), Heading("B", priority=1)], [40, 5], 17) == {0: 10, 1: 5}


def test_long_name_keeps_its_end():
    assert fitted(Text("cluster-a3-nodeset-17"), 8, cut_left=True).plain == "…eset-17"


@given(st.text("ab 訓練é", max_size=20), st.integers(1, 24), st.booleans(), st.booleans())
def test_cell_is_exactly_as_wide_as_its_column(text, width, right, cut_left):
    assert fitted(Text(text), width, right=right, cut_left=cut_left).cell_len == width
