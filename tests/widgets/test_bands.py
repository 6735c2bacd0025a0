from hypothesis import given
from hypothesis import strategies as st

from gpuctl_widgets.bands import bands
from gpuctl_widgets.tiling import Group


@given(
    st.lists(st.integers(1, 70), min_size=1, max_size=130),
    st.integers(1, 32),
    st.integers(1, 200),
    st.integers(2, 40),
)
def test_every_item_and_rail_has_one_place_within_the_room(sizes, rails, width, height):
    layout = bands(tuple(Group(f"leaf{at}", size) for at, size in enumerate(sizes)), rails, 3, width, height)
    assert [item for stripe in layout.stripes for item in stripe.items] == list(range(sum(sizes)))
    assert [rail for row in layout.rows for rail in row] == list(range(rails))
    assert len({(stripe.x, stripe.band) for stripe in layout.stripes}) == len(layout.stripes)
    assert layout.height <= height
    assert all(stripe.x < width for stripe in layout.stripes)
