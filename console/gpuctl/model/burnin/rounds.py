"""Plans which groups of nodes run next. The groups of one round share no node, and run at once.

A bisection halves every group and not only the slow one, which takes no longer. So each group has peers of
its own size, and two slow nodes cannot hide by making both halves equally slow.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations

from gpuctl.model.burnin.grading import cleared, graded
from gpuctl.model.burnin.results import Trial
from gpuctl.model.burnin.suite import Shape, Suite

RETRIALS = 3
"""The most rounds in which the nodes of bad pairs are tried with healthy partners."""

Round = list[tuple[str, ...]]


def opening_rounds(nodes: Sequence[str], shape: Shape) -> list[Round]:
    """Those that depend on no result. Neighbours stay together, and what is left over sits a round out."""
    if shape == "node":
        return [_groups(nodes, 1)]
    if len(nodes) == 3:  # One pair would have no peer.
        return [[pair] for pair in combinations(nodes, 2)]
    halves = (len(nodes) >> times for times in range(1, len(nodes).bit_length()))
    sizes = [size for size in halves if size > 2 and shape == "bisect"]
    return [_groups(nodes, size) for size in (*sizes, 2)]


def most_rounds(nodes: Sequence[str], shape: Shape) -> int:
    return len(opening_rounds(nodes, shape)) + (RETRIALS if shape != "node" and len(nodes) > 2 else 0)


def next_round(suite: Suite, hardware: Mapping[str, str], done: Sequence[Sequence[Trial]]) -> Round:
    """Empty when there is no more to learn. `hardware` has the nodes in the order of the network."""
    nodes = list(hardware)
    if len(done) < len(opening := opening_rounds(nodes, suite.shape)):
        return opening[len(done)]
    if len(done) >= most_rounds(nodes, suite.shape):
        return []
    trials = [trial for one in done for trial in one]
    good = cleared(graded(trials, suite, hardware))
    pairs = (trial.nodes for trial in trials if len(trial.nodes) == 2)
    told = {name for pair in pairs if not good.isdisjoint(pair) for name in pair}
    place = {name: at for at, name in enumerate(nodes)}
    groups: Round = []
    for suspect in (name for name in nodes if name not in told):
        if good:
            _, partner = min((abs(place[name] - place[suspect]), name) for name in good)
            good.remove(partner)
            groups.append((partner, suspect))
    return groups


def _groups(nodes: Sequence[str], size: int) -> Round:
    return [tuple(nodes[start : start + size]) for start in range(0, len(nodes) - size + 1, size)]
