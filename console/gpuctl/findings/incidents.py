"""Sorts a node's signs into incidents: one cause, with everything that followed from it."""

from collections.abc import Iterator
from typing import NamedTuple, get_args

from gpuctl.findings.sign import Sign, Spread


class Incident(NamedTuple):
    key: str
    """Tells it from the node's other incidents, and stays the same as more signs arrive."""
    causes: list[Sign]
    effects: list[Sign]


def incidents(signs: list[Sign], fallout_s: float) -> Iterator[Incident]:
    """Every sign is in exactly one incident."""
    for spread in get_args(Spread):
        if causes := [sign for sign in signs if sign.spread == spread]:
            effects = _effects(spread, causes, signs, fallout_s)
            signs = _without(signs, causes + effects)
            yield Incident(spread, causes, effects)

    for pci in dict.fromkeys(sign.pci for sign in signs if sign.pci and sign.rule != "xid-app"):
        here = [sign for sign in signs if sign.pci == pci]
        causes = [sign for sign in here if sign.rule != "xid-app"]
        effects = [sign for sign in _without(here, causes) if _coincides(sign, causes, fallout_s)]
        signs = _without(signs, causes + effects)
        yield Incident(pci, causes, effects)

    # One program's bug strikes all of its GPUs at once, so what is left folds by rule.
    for rule in dict.fromkeys(sign.rule for sign in signs):
        yield Incident(rule, [sign for sign in signs if sign.rule == rule], [])


def _effects(spread: Spread, causes: list[Sign], signs: list[Sign], fallout_s: float) -> list[Sign]:
    others = _without(signs, causes)
    struck = {sign.pci for sign in causes if sign.pci}
    # A neighbour with a fault of its own keeps its own incident.
    faulty = {sign.pci for sign in others if sign.pci and not sign.fallout and sign.severity != "info"}

    def follows(sign: Sign) -> bool:
        # One repair settles everything on a struck GPU, except that mending the fabric mends no GPU.
        if sign.pci in struck and sign.rule != "xid-app" and spread != "fabric":
            return True
        return sign.fallout and sign.pci not in faulty - struck and _coincides(sign, causes, fallout_s)

    return [sign for sign in others if follows(sign)]


def _coincides(sign: Sign, causes: list[Sign], fallout_s: float) -> bool:
    """Live state has no time of its own, so there the benefit of the doubt goes to a critical cause."""
    times = [time for cause in causes for time in (cause.at, cause.last_at) if time is not None]
    if sign.at is None or not times:
        return any(cause.severity == "critical" for cause in causes)
    return min(times) - fallout_s <= sign.at <= max(times) + fallout_s


def _without(signs: list[Sign], taken: list[Sign]) -> list[Sign]:
    gone = set(taken)
    return [sign for sign in signs if sign not in gone]
