"""The way from an offer to its result: its questions, its plan, its run. It knows no action by name."""

from functools import partial
from typing import Any, NamedTuple

from textual.app import App

from gpuctl.actions.offer import Offer
from gpuctl.actions.plan import Plan
from gpuctl.model.errors import UsageError
from gpuctl.tui.dialogs.mig_editor import MigEditor
from gpuctl.tui.dialogs.plan import PlanDialog
from gpuctl.tui.dialogs.progress import ProgressDialog
from gpuctl.tui.dialogs.question import QuestionDialog
from gpuctl.tui.runs import Run, Runs


class About(NamedTuple):
    """What an action is for, in words."""

    whole: str
    hidden: str = ""
    """The part of it that is marked, and that a filter hides."""


async def carry_out(app: App[Any], runs: Runs, offer: Offer, about: About) -> Run | None:
    """`None` if the user backed out. The run may still be going on."""
    answers = {question.name: question.default for question in offer.questions}
    while plan := await _confirmed(app, runs, offer, about, answers):
        if not await watch(app, runs, run := runs.start(plan)):
            return run
    return None


async def watch(app: App[Any], runs: Runs, run: Run) -> bool:
    """Whether the user wants its plan made again."""
    if (again := await app.push_screen_wait(ProgressDialog(run))) is not None:
        runs.read(run)
    return bool(again)


async def _confirmed(
    app: App[Any], runs: Runs, offer: Offer, about: About, answers: dict[str, str]
) -> Plan | None:
    """A bad answer is asked for again, or with no questions, raised."""
    error: str | None = None
    while True:
        for question in offer.questions:
            given = answers[question.name]
            answer = await app.push_screen_wait(
                MigEditor(offer.label, question.editing, given, error)
                if question.editing
                else QuestionDialog(offer.label, about.whole, question, given, error)
            )
            if answer is None:
                return None
            answers[question.name] = answer
        build = partial(offer.build, answers)
        result = await app.push_screen_wait(
            PlanDialog(f"{offer.label} · {about.whole}", runs, build, about.hidden)
        )
        if not isinstance(result, UsageError):
            return result
        if not offer.questions:
            raise result
        error = str(result)
