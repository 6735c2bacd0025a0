import itertools
from collections import Counter, defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuctl.model.errors import UsageError
from gpuctl.model.mig.layout import Instance, parse_layout, spell
from gpuctl.model.mig.misfit import nearest, placed
from gpuctl.model.mig.models import MODELS, geometry_of, model_named
from gpuctl.model.mig.solver import addable, layouts, solve

H100 = MODELS["h100-80gb"].geometry
# NVIDIA's tables, typed apart from the product's: each row's slices and starts, then each model's names.
SEVEN_WAY = [
    (1, range(7)),
    (1, range(7)),
    (2, (0, 2, 4, 6)),
    (2, (0, 2, 4)),
    (4, (0, 4)),
    (4, (0,)),
    (8, (0,)),
]
FOUR_WAY = [(1, range(4)), (1, range(4)), (2, (0, 2)), (2, (0, 2)), (4, (0,))]
NAMES = {
    "a30": "1g.6gb 1g.6gb+me 2g.12gb 2g.12gb+me 4g.24gb",
    "a100-40gb": "1g.5gb 1g.5gb+me 1g.10gb 2g.10gb 3g.20gb 4g.20gb 7g.40gb",
    "a100-80gb": "1g.10gb 1g.10gb+me 1g.20gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb",
    "h100-80gb": "1g.10gb 1g.10gb+me 1g.20gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb",
    "h100-nvl": "1g.12gb 1g.12gb+me 1g.24gb 2g.24gb 3g.47gb 4g.47gb 7g.94gb",
    "h200": "1g.18gb 1g.18gb+me 1g.35gb 2g.35gb 3g.71gb 4g.71gb 7g.141gb",
    "b200": "1g.23gb 1g.23gb+me 1g.45gb 2g.45gb 3g.90gb 4g.90gb 7g.180gb",
}


def brute_force(model):
    """Every set of placed instances that a GPU can hold, by its multiset of profiles."""
    rows = zip(NAMES[model].split(), FOUR_WAY if model == "a30" else SEVEN_WAY, strict=True)
    states = [(frozenset(), frozenset())]
    for name, (size, starts) in rows:
        for start in starts:
            cells = frozenset(range(start, start + size)) | ({"media"} if "+me" in name else set())
            states += [
                (held | {Instance(name, start)}, used | cells) for held, used in states if not used & cells
            ]
    found = defaultdict(set)
    for held, _ in states:
        found[tuple(sorted(one.profile for one in held))].add(held)
    return dict(found)


@pytest.mark.parametrize("model", MODELS)
def test_solver_agrees_with_brute_force_on_every_multiset(model):
    geometry, truth = MODELS[model].geometry, brute_force(model)
    for count in range(10):  # More instances than any GPU has slices.
        for names in itertools.combinations_with_replacement(sorted(NAMES[model].split()), count):
            solved = solve(geometry, [Instance(name) for name in names])
            assert (solved is not None) == (names in truth), names
            assert solved is None or frozenset(solved) in truth[names]
    assert sorted(tuple(sorted(one.profile for one in found)) for found in layouts(geometry)) == sorted(truth)


TRUTH = brute_force("h100-80gb")
STATES = sorted((sorted(held, key=repr) for ways in TRUTH.values() for held in ways), key=repr)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.sampled_from(STATES), st.sampled_from(sorted(TRUTH)), st.integers(0, 2))
def test_it_keeps_the_most_busy_instances_and_then_the_most_of_all(present, names, busy_count):
    busy = present[:busy_count]

    def kept(way):
        return len(set(way) & set(busy)), len(set(way) & set(present))

    assert kept(solve(H100, [Instance(name) for name in names], present, busy)) == max(
        map(kept, TRUTH[names])
    )


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from(NAMES["h100-80gb"].split()), min_size=1, max_size=9))
def test_the_nearest_layouts_fit_and_the_first_drops_the_fewest(names):
    near = [Counter(one.profile for one in found) for found in nearest(H100, list(map(Instance, names)))]
    assert all(tuple(sorted(counts.elements())) in TRUTH for counts in near)
    assert (Counter(names) - near[0]).total() == min((Counter(names) - Counter(fit)).total() for fit in TRUTH)


def test_the_order_that_strands_the_driver_fits():
    solved = solve(H100, parse_layout("1g.10gb,1g.10gb,2g.20gb,3g.40gb"))
    assert [(one.profile[:2], one.start) for one in solved] == [("2g", 0), ("1g", 2), ("1g", 3), ("3g", 4)]


def test_it_leaves_the_most_room():
    assert "4g.40gb" in addable(H100, solve(H100, parse_layout("3g.40gb")))
    assert addable(H100, parse_layout("4g.40gb,2g.20gb")) == ["1g.10gb", "1g.10gb+me", "1g.20gb"]


@pytest.mark.parametrize(
    ("spec", "reason", "first"),
    [
        ("8x1g.10gb", "at most 7 of 1g.10gb, not 8", "7x1g.10gb"),
        ("2x3g.40gb,1g.10gb", "9 memory slices, and there are 8", "2x3g.40gb"),
        ("4g.40gb,2x2g.20gb", "8 compute slices, and there are 7", "4g.40gb,2g.20gb,1g.20gb"),
        ("3g.40gb@2", "3g.40gb starts only at slice 0 or 4", "3g.40gb"),
        (
            "2g.20gb@0,4g.40gb,1g.10gb",
            "2g.20gb is fixed at slice 0 and 4g.40gb starts only at slice 0.",
            None,
        ),
    ],
)
def test_a_misfit_is_refused_with_its_reason_and_what_fits(spec, reason, first):
    with pytest.raises(UsageError) as refusal:
        placed(H100, parse_layout(spec))
    assert reason in str(refusal.value)
    assert refusal.value.remedy.startswith(f"Nearest that fit: {first or spell(parse_layout(spec))} or ")


def test_an_a30_has_media_engines_for_one_instance():
    with pytest.raises(UsageError, match="only one instance"):
        placed(MODELS["a30"].geometry, parse_layout("1g.6gb+me,2g.12gb+me"))


@pytest.mark.parametrize(
    ("product", "model"),
    [
        ("NVIDIA A100-SXM4-40GB", "a100-40gb"), ("NVIDIA A100 80GB PCIe", "a100-80gb"), ("NVIDIA A30", "a30"),
        ("NVIDIA H100 80GB HBM3", "h100-80gb"), ("NVIDIA H100 PCIe", "h100-80gb"), ("NVIDIA H200", "h200"),
        ("NVIDIA H100 NVL", "h100-nvl"), ("NVIDIA B200", "b200"), ("NVIDIA GB200", None),
        ("NVIDIA H100", None), ("NVIDIA GH200 480GB", None), ("NVIDIA RTX A3000", None), (None, None),
    ],
)  # fmt: skip
def test_a_model_is_known_by_the_drivers_name_and_never_guessed(product, model):
    assert geometry_of(product) == (model and MODELS[model].geometry)


def test_an_ambiguous_model_lists_the_choices():
    assert model_named(" H100_80GB ").geometry is H100
    with pytest.raises(UsageError, match="a100-40gb, a100-80gb"):
        model_named("a100")
