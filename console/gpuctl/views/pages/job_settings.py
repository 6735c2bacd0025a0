"""A job's NCCL and Gloo settings, with those that differ between its ranks first."""

from rich.console import Group
from rich.text import Text

from gpuctl.model.environments import Environment, Environments
from gpuctl.model.hostlist import fold
from gpuctl.model.text import counted
from gpuctl.model.variables import SETTINGS
from gpuctl.views import look
from gpuctl.views.pages.facts import Fact, Facts, Lines, said

MAX_VALUES = 4
MAX_RANKS = 4


def settings(asked: Environments) -> Group:
    read = list(asked.read.values())
    differing: list[Fact] = []
    shared: list[Fact] = []
    for name in SETTINGS:
        holders: dict[str | None, list[Environment]] = {}
        for one in read:
            holders.setdefault(one.settings.get(name), []).append(one)
        if len(holders) > 1:
            differing.append((name, _difference(holders)))
        elif holders and None not in holders:
            shared.append((name, _value(next(iter(holders)))))
    notes = [said(gap, look.WARNING) for gap in asked.gaps]
    if read:
        verdict = (
            f"{len(differing)} differ" if differing[1:] else "one differs" if differing else "none differs"
        )
        count = f"{len(read):,} processes" if read[1:] else "1 process"
        start = f"Of {count}, {verdict}." if differing or shared else f"None is set in {count}."
        notes.append(said(f"{start} What a program or nccl.conf sets later is not seen.", look.FAINT))
    elif not notes:
        notes.append(said("It has no process on a GPU.", look.FAINT))
    return Group(Facts(differing, paired=False, label_style=look.WARNING), Facts(shared), Lines(notes))


def _value(value: str | None) -> str:
    return "not set" if value is None else value or '""'


def _difference(holders: dict[str | None, list[Environment]]) -> Text:
    """The rarest value first."""
    *rare, (usual, most) = sorted(holders.items(), key=lambda pair: len(pair[1]))
    parts = [f"{_value(value)} on {_who(own)}" for value, own in rare[:MAX_VALUES]]
    parts += [counted(len(rare) - MAX_VALUES, "other value")] * (len(rare) > MAX_VALUES)
    return said(f"{look.SEVERITY_GLYPH['warning']} {'; '.join(parts)}; {_value(usual)} on {len(most):,} more")


def _who(own: list[Environment]) -> str:
    ranks = sorted(one.process.rank for one in own if one.process.rank is not None)
    nodes = fold(dict.fromkeys(one.node for one in own))
    if len(ranks) < len(own) or len(ranks) > MAX_RANKS:
        return f"{len(own):,} processes of {nodes}" if own[1:] else f"pid {own[0].process.pid} of {nodes}"
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks))} ({nodes})"
