import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuctl.model.hostlist import MAX_HOSTS, expand, fold


@pytest.mark.parametrize(
    ("hostlist", "names"),
    [
        ("r2-g[098-101]", "r2-g098 r2-g099 r2-g100 r2-g101"),
        ("n[8-11]", "n8 n9 n10 n11"),
        ("worker-[1,0]", "worker-1 worker-0"),
        ("b1,a[02,7],c", "b1 a02 a7 c"),
        ("r[1-2]n[01-02].ib", "r1n01.ib r1n02.ib r2n01.ib r2n02.ib"),
        (" a1, a2\r\na3 ", "a1 a2 a3"),
        ("", ""),
    ],
)
def test_expanding_keeps_order_and_padding(hostlist, names):
    assert expand(hostlist) == tuple(names.split())


def test_folding_does_not_spread_one_names_padding():
    assert sorted(expand(fold(["gpu07", "gpu7", "gpu8"]))) == ["gpu07", "gpu7", "gpu8"]


@pytest.mark.parametrize(
    ("hostlist", "problem"),
    [
        ("a[1-2", "brackets"),
        ("a1]", "brackets"),
        ("a[[1]]", "brackets"),
        ("a[]", "not a number"),
        ("a[3-1]", "rising"),
        ("a[x-z]", "not a number"),
        ("a[1-999999999999]", "more than"),
        ("a" + "[0-9]" * 100, "more than"),
        (f"a[1-{MAX_HOSTS}],b", "more than"),
        ("a" * 300 + "[1-9]", "longer"),
    ],
)
def test_a_malformed_or_huge_list_is_refused(hostlist, problem):
    with pytest.raises(ValueError, match=problem):
        expand(hostlist)


@given(st.sets(st.from_regex(r"(gpu|r[12]-n|a)0{0,2}[0-9]{1,2}(\.ib)?", fullmatch=True), min_size=1))
def test_folding_then_expanding_gives_the_same_names(names):
    assert sorted(expand(fold(names))) == sorted(names)


@given(st.text("ab01[],- ", max_size=14))
def test_any_text_gives_plain_names_or_a_value_error(text):
    try:
        names = expand(text)
    except ValueError:
        return
    assert all(name and not set(name) & set("[], ") for name in names)


@pytest.mark.parametrize("odd", ["Rack [north]", "R&D", "a!b"])
def test_a_name_that_looks_like_syntax_is_kept_as_it_is(odd):
    assert fold([odd, "z"]) == f"{odd},z"
