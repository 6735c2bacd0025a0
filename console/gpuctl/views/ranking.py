"""The results of a suite as a ranked chart: the best first, so that the worst are beside the verdicts."""

from collections.abc import Mapping

from rich.text import Text

from gpuctl.model.burnin.results import Grade, Score, figure
from gpuctl.model.hostlist import fold
from gpuctl.model.text import counted, natural_key, one_line
from gpuctl.views import look
from gpuctl_widgets.bars import bar

WIDTH = 70
"""It fits a dialog on a terminal of 80 columns."""
MAX_PASSES = 12
MAX_NOTES = 3

_LOOK: dict[Grade, tuple[str, str]] = {
    "pass": ("✔", look.GOOD),
    "slow": ("✖", look.CRITICAL),
    "failed": ("✖", look.CRITICAL),
    "missing": ("✖", look.CRITICAL),
    "unclear": ("▲", look.WARNING),
}


def ranking(scores: Mapping[str, Score]) -> list[Text]:
    """Bars start at 0. Of many passes only the best and the worst are drawn; every other node is."""
    if not scores:
        return []
    ranked = sorted(scores.items(), key=_rank)
    names = max(len(one_line(name)) for name in scores)
    figures = max(len(_figure(score)) for score in scores.values())
    top = max(score.value or 0 for score in scores.values())
    width = max(10, WIDTH - names - figures - 22)
    rows = []
    for name, score in ranked:
        glyph, style = _LOOK[score.grade]
        row = Text.assemble((f"{glyph} ", style), f"{one_line(name):<{names}}  ")
        if top:
            share = None if score.value is None else score.value / top
            row += bar(share, width, look.ACCENT if score.grade == "pass" else style)
            row += f"  {_figure(score):>{figures}} {_against_peers(score):>5}  "
        row.append(score.grade, look.FAINT if score.grade == "pass" else style)
        rows.append(row)
    passes, shown = sum(score.grade == "pass" for score in scores.values()), MAX_PASSES // 2
    if passes > MAX_PASSES + 1:
        rows[shown : passes - shown] = [Text(f"  … {counted(passes - MAX_PASSES, 'more node')}", look.FAINT)]
    return [_heading(scores), *rows, *_notes(scores), Text()]


def _rank(item: tuple[str, Score]) -> tuple[bool, float, tuple[str | int, ...]]:
    name, score = item
    return score.grade != "pass", -(score.value or 0), natural_key(name)


def _figure(score: Score) -> str:
    return look.MISSING if score.value is None else figure(score.value)


def _against_peers(score: Score) -> str:
    if score.value is None or not score.peers:
        return ""
    return f"{round(100 * (score.value / score.peers - 1)):+}%".replace("+0%", "0%")


def _heading(scores: Mapping[str, Score]) -> Text:
    every = list(scores.values())
    facts = [f"{sum(score.grade == 'pass' for score in every)} of {len(every)} passed"]
    facts += sorted({score.unit for score in every if score.unit})
    for label, values in (("peers", {s.peers for s in every}), ("floor", {s.floor for s in every})):
        if known := sorted(filter(None, values)):
            facts.append(f"{label} {', '.join(map(figure, known))}")
    return Text.assemble((one_line(every[0].suite), "bold"), (one_line(f"  {' · '.join(facts)}"), look.FAINT))


def _notes(scores: Mapping[str, Score]) -> list[Text]:
    alike: dict[str, list[str]] = {}
    for name, score in scores.items():
        for note in score.notes[:MAX_NOTES]:
            if note not in score.why:
                alike.setdefault(note, []).append(name)
    return [Text(one_line(f"  {fold(names)}: {note}"), look.FAINT) for note, names in alike.items()]
