import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from gpuctl.model.text import natural_key, one_line


@given(st.text(st.characters(codec=None)))
def test_no_text_keeps_a_control_character(text):
    assert not {unicodedata.category(char) for char in one_line(text)} & {"Cc", "Cs", "Zl", "Zp"}


def test_ordinary_text_in_any_script_is_left_alone():
    assert one_line("訓練 [bold] $(x)") == "訓練 [bold] $(x)"


def test_numbers_in_names_sort_by_size():
    assert sorted(["gpu10", "gpu2", "7", "cpu1"], key=natural_key) == ["7", "cpu1", "gpu2", "gpu10"]
