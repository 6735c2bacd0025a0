"""Actions in a line each: how far one has got, how it ended, or where it was left."""

from collections.abc import Sequence

from rich.text import Text

from gpuctl.actions.outcome import Outcome
from gpuctl.actions.plan import Plan
from gpuctl.store.records import AnyRecord, Entry, Note, StepBegan
from gpuctl.views import look, units
from gpuctl.views.journal import STATUS_STYLE, standing
from gpuctl.views.pages.facts import said
from gpuctl_widgets.columns import fitted

MAX_SIGNS = 2
_GLYPH = {"done": "✔", "dry_run": "✔", "failed": "✖", "refused": "✖"}


def doing(plan: Plan, records: Sequence[AnyRecord], age_s: float, *, stopping: bool) -> str:
    """`step 3 of 6, 42s: wait for the jobs`, or the step's own latest word."""
    steps = {(part.target, step.title) for part in plan.proposal.parts for step in part.steps}
    begun = steps & {(record.target, record.title) for record in records if isinstance(record, StepBegan)}
    latest = next((record for record in reversed(records) if isinstance(record, StepBegan | Note)), None)
    if latest is None:
        return "checking again"
    where = f"{latest.target}: " * (len(plan.proposal.parts) > 1)
    what = latest.title if isinstance(latest, StepBegan) else latest.text
    step = f"{'stopping after ' * stopping}step {max(1, len(begun))} of {len(steps)}"
    return f"{step}, {units.span(age_s)}: {where}{what}"


def going(plan: Plan, now: str) -> Text:
    return Text.assemble(said(f"▸ {plan.title}", look.ACCENT), said(f", {now}"))


def ended(outcome: Outcome) -> Text:
    result = outcome.result
    why = [check.detail for check in outcome.refusals]
    why += [one.detail for one in outcome.verdicts if one.verdict not in ("done", "unchanged")]
    words = ": ".join([outcome.plan.title, result.replace("_", " "), *why[:1]])
    return said(f"{_GLYPH.get(result, '▲')} {words}", STATUS_STYLE.get(result, look.PLAIN))


def left(entry: Entry) -> Text:
    return said(f"▲ {standing(entry)}", look.WARNING)


def signs(lines: Sequence[Text], width: int) -> list[Text]:
    """The first few, and the key that leads to them all."""
    if not lines:
        return []
    *first, last = lines[:MAX_SIGNS]
    more = f"+{len(lines) - MAX_SIGNS} more  " * (len(lines) > MAX_SIGNS)
    key = Text.assemble("  ", more, ("8", "bold"), (" Actions", look.FAINT))
    return [*first, Text.assemble(fitted(last, max(1, width - key.cell_len)), key)]
