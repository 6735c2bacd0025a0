import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuctl.model.errors import UsageError
from gpuctl.model.mig.layout import Instance, parse_layout, spell, spell_exactly


@pytest.mark.parametrize(
    "text",
    ["3g.40gb,2x1g.10gb", " 1g.10gb, 3G.40GB ,1g.10gb,\r\n", "2 × 1g.10gb 3g.40gb", "3c.3g.40gb,2*1g.10gb"],
)
def test_a_layout_reads_the_same_however_it_is_typed(text):
    assert spell(parse_layout(text)) == "3g.40gb,2x1g.10gb"


def test_off_is_not_empty():
    assert (parse_layout("OFF"), parse_layout("empty")) == (None, ())


def test_compute_instances_share_an_instance_while_it_has_room():
    assert parse_layout("1c.3g.40gb,2c.3g.40gb,2c.3g.40gb") == (
        Instance("3g.40gb", None, (2, 1)),
        Instance("3g.40gb", None, (2,)),
    )


def test_places_and_splits_survive_being_written():
    layout = (Instance("2g.20gb", 0, (1,)), Instance("2g.20gb", 2, (1, 1)), Instance("3g.40gb", 4, ()))
    assert parse_layout(spell_exactly(layout)) == layout


@pytest.mark.parametrize(
    "text", ["", ",", "3g", "1g.10gb:7", "0x1g.10gb", "9999x1g.10gb", "off,1g.10gb", "4c.3g.40gb", "٣g.40gb"]
)
def test_a_bad_layout_is_bad_usage(text):
    with pytest.raises(UsageError):
        parse_layout(text)


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.sampled_from(["1g.10gb", "3g.40gb", "+me", "1c.", "0c.", "2x", "@", "4", ",", " ", "\0"])))
def test_whatever_is_read_is_written_to_read_the_same(pieces):
    layout = ()
    with contextlib.suppress(UsageError):
        layout = parse_layout("".join(pieces))
    assert spell(parse_layout(spell_exactly(layout))) == spell(layout)
