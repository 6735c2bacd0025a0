import random

from hypothesis import given
from hypothesis import strategies as st

from gpuctl.model.burnin.grading import scores
from gpuctl.model.burnin.results import Measurement, Trial
from gpuctl.model.burnin.rounds import most_rounds, next_round
from gpuctl.model.burnin.suite import Suite

shapes = st.sampled_from(["pairs", "bisect"])


def names(count):
    return [f"n{at}" for at in range(count)]


def fabric(slow=(), factor=0.5, seed=0):
    """A pair measures a third more than a large group, and each run is off by up to 2%."""
    noise = random.Random(seed)

    def run(group):
        healthy = (340 + 240 / len(group)) * noise.uniform(0.98, 1.02)
        return Measurement(healthy * (1 if set(slow).isdisjoint(group) else factor), "GB/s")

    return run


def campaign(nodes, run, shape="bisect", hardware=None, **keys):
    """The grade of each node that did not pass, the rounds, and every score."""
    suite, hardware = Suite(name="x", shape=shape, **keys), hardware or dict.fromkeys(nodes, "8 x h100")
    done = []
    while groups := next_round(suite, hardware, done):
        members = [name for group in groups for name in group]
        assert len(members) == len(set(members)), "the groups of a round run at once"
        done.append([Trial(group, run(group)) for group in groups])
    assert len(done) <= most_rounds(nodes, shape)
    found = scores([trial for one in done for trial in one], suite, hardware)
    return {name: score.grade for name, score in found.items() if score.grade != "pass"}, len(done), found


@given(factor=st.floats(0.01, 0.85), seed=st.integers(0, 9999))
def test_one_slow_node_among_64_is_found_in_6_rounds_wherever_it_is(factor, seed):
    for slow in names(64)[seed % 8 :: 8]:
        assert campaign(names(64), fabric([slow], factor, seed))[:2] == ({slow: "slow"}, 6)


@given(count=st.integers(3, 64), at=st.integers(0, 63), shape=shapes)
def test_one_slow_node_is_found_in_at_most_8_rounds_among_any_number(count, at, shape):
    slow = f"n{at % count}"
    bad, rounds, _ = campaign(names(count), fabric([slow], seed=at), shape)
    assert (bad, rounds <= 8) == ({slow: "slow"}, True)


@given(slow=st.sets(st.sampled_from(names(64)), min_size=2, max_size=12), shape=shapes)
def test_several_slow_nodes_are_all_found_even_where_both_halves_are_equally_slow(slow, shape):
    bad, rounds, _ = campaign(names(64), fabric(slow), shape)
    assert (bad, rounds <= 8) == (dict.fromkeys(slow, "slow"), True)


@given(count=st.integers(2, 130), seed=st.integers(0, 9999), shape=shapes)
def test_healthy_nodes_pass_though_large_groups_measure_less(count, seed, shape):
    assert campaign(names(count), fabric(seed=seed), shape)[0] == {}


@given(count=st.integers(2, 40), broken=st.sets(st.integers(0, 39), min_size=1), shape=shapes)
def test_a_broken_node_never_passes_and_a_sound_one_is_never_blamed(count, broken, shape):
    broken = {f"n{at % count}" for at in broken}
    bad, _, _ = campaign(
        names(count), lambda group: Measurement(400, fault="hung" if broken & set(group) else None), shape
    )
    assert broken <= bad.keys()
    assert {name for name, grade in bad.items() if grade != "unclear"} <= broken


def test_a_fault_that_only_a_large_group_shows_is_given_to_the_smallest_such_group():
    def run(group):
        return Measurement(200 if {"n17", "n22"} <= set(group) else 400)

    bad, _, found = campaign(names(64), run)
    assert bad == {f"n{at}": "unclear" for at in range(16, 24)}
    assert found["n16"].why.startswith("n[16-23] together: 200 is 50% under its peers' 400")


def test_only_a_floor_shows_that_every_pair_is_slow():
    assert campaign(names(4), fabric(["n0", "n2"]))[0] == {}
    assert campaign(names(4), fabric(["n0", "n2"]), floor=300)[0] == dict.fromkeys(names(4), "unclear")


def test_a_node_is_held_to_the_median_and_the_floor_of_its_own_hardware():
    values = {"n0": 400, "n1": 410, "n2": 900, "n3": 300, "n4": 200, "n5": 100}
    hardware = dict.fromkeys(names(4), "8 x h100") | {"n4": "8 x NVIDIA A100-SXM4", "n5": "1 x gh200"}
    floor = {"a100": 220, "h200": 400}
    bad, rounds, found = campaign(
        names(6), lambda group: Measurement(values[group[0]], "GB/s"), "node", hardware, floor=floor
    )
    assert (bad, rounds) == ({"n3": "slow", "n4": "slow"}, 1)
    assert found["n3"].why == "300 GB/s is 27% under its peers' 410"
    assert found["n4"].why == "200 GB/s is under the floor of 220"
    assert found["n5"].why == "passed, with no floor or peer to judge its speed by"


def test_a_floor_is_not_met_by_a_run_with_no_figure():
    assert campaign(["n0"], lambda _: Measurement(), "node", floor=1)[0] == {"n0": "failed"}
