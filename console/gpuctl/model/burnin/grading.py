"""Turns trials into a score for each node, against the floor and against its peers."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import median_high
from typing import NamedTuple

from msgspec.structs import replace

from gpuctl.model.burnin.results import Grade, Score, Trial, figure
from gpuctl.model.burnin.suite import Suite
from gpuctl.model.hostlist import fold


class Graded(NamedTuple):
    trial: Trial
    grade: Grade
    why: str
    floor: float | None
    peers: float | None


def graded(trials: Sequence[Trial], suite: Suite, hardware: Mapping[str, str]) -> list[Graded]:
    """Peers have the same hardware and the same number of nodes: small groups measure differently.

    A node is held to the median. A group is held to the best, as a few slow nodes slow most groups.
    """
    alike: dict[tuple[str, int], list[float]] = {}
    for trial in trials:
        values = alike.setdefault((hardware[trial.nodes[0]], len(trial.nodes)), [])
        if trial.measurement.value is not None and not trial.measurement.fault:
            values.append(trial.measurement.value)
    results = []
    for trial in trials:
        kind, size = hardware[trial.nodes[0]], len(trial.nodes)
        values = alike[kind, size]
        peers = None if len(values) < 2 else median_high(values) if size == 1 else max(values)
        floor = suite.floor_for(kind)
        results.append(Graded(trial, *_grade(trial, floor, peers, suite.tolerance), floor, peers))
    return results


def cleared(results: Iterable[Graded]) -> set[str]:
    """The nodes that have passed alone or in a pair."""
    return {name for one in results if one.grade == "pass" and _is_small(one) for name in one.trial.nodes}


def scores(trials: Sequence[Trial], suite: Suite, hardware: Mapping[str, str]) -> dict[str, Score]:
    """A bad run is the fault of the nodes in it that never passed. If all did, none of them is cleared."""
    results = graded(trials, suite, hardware)
    good = cleared(results)
    own: dict[str, list[Graded]] = {name: [] for name in hardware}
    for one in filter(_is_small, results):
        for name in one.trial.nodes:
            own[name].append(one)
    found = {name: _node_score(name, own[name], good, suite) for name in hardware}
    for one in sorted(results, key=lambda one: len(one.trial.nodes)):
        if one.grade != "pass" and good.issuperset(group := one.trial.nodes):
            why = f"{fold(group)} together: {one.why}; yet each passed in a pair, so look at what joins them"
            found |= {name: replace(_score(name, one, suite), grade="unclear", why=why) for name in group}
            good.difference_update(group)
    return found


def _is_small(one: Graded) -> bool:
    return len(one.trial.nodes) <= 2


def _node_score(name: str, own: Sequence[Graded], good: set[str], suite: Suite) -> Score:
    if name in good:
        passes = (one for one in own if one.grade == "pass")
        return _score(name, max(passes, key=lambda one: one.trial.measurement.value or 0), suite)
    if telling := [one for one in own if good.issuperset(set(one.trial.nodes) - {name})]:
        return _score(name, telling[-1], suite)
    if not own:
        return Score(suite.name, "unclear", "not run, as no healthy partner was left for it")
    score = _score(name, own[-1], suite)
    if score.grade == "missing":
        return score
    why = f"{fold(own[-1].trial.nodes)} together: {score.why}; no healthy partner tells which is at fault"
    return replace(score, grade="unclear", why=why)


def _score(name: str, one: Graded, suite: Suite) -> Score:
    measured = one.trial.measurement
    return Score(
        suite.name,
        one.grade,
        one.why,
        measured.value,
        measured.unit,
        one.floor,
        one.peers,
        tuple(other for other in one.trial.nodes if other != name),
        measured.parts,
        measured.notes,
        one.trial.output,
    )


def _grade(trial: Trial, floor: float | None, peers: float | None, tolerance: float) -> tuple[Grade, str]:
    measured = trial.measurement
    if measured.fault:
        return "missing" if measured.missing else "failed", measured.fault
    if (value := measured.value) is None:
        return ("failed", "it gives no figure to hold to the floor") if floor else ("pass", "passed")
    got = f"{figure(value)} {measured.unit}".rstrip()
    if floor and value < floor:
        return "slow", f"{got} is under the floor of {figure(floor)}"
    if peers and value < peers * (1 - tolerance / 100):
        return "slow", f"{got} is {1 - value / peers:.0%} under its peers' {figure(peers)}"
    return "pass", "passed" if floor or peers else "passed, with no floor or peer to judge its speed by"
