"""The way from an offer to its result: its questions, then its plan. It knows no action by name."""

from functools import partial
from typing import Any

from textual.app import App

from gpuctl.actions.catalog import Offer
from gpuctl.actions.outcome import Outcome
from gpuctl.model.errors import UsageError
from gpuctl.tui.dialogs.mig_editor import MigEditor
from gpuctl.tui.dialogs.plan import PlanDialog
from gpuctl.tui.dialogs.question import QuestionDialog
from gpuctl.tui.runs import Runs


async def carry_out(app: App[Any], runs: Runs, offer: Offer, about: str) -> Outcome | None:
    """`None` if the user backed out. A bad answer is asked for again, or with no questions, raised."""
    answers = {question.name: question.default for question in offer.questions}
    error: str | None = None
    while True:
        for name, prompt, _, editing in offer.questions:
            answer = await app.push_screen_wait(
                MigEditor(offer.label, editing, answers[name], error)
                if editing
                else QuestionDialog(offer.label, about, prompt, answers[name], error)
            )
            if answer is None:
                return None
            answers[name] = answer
        result = await app.push_screen_wait(PlanDialog(offer.label, runs, partial(offer.build, answers)))
        runs.seen()
        if not isinstance(result, UsageError):
            return result
        if not offer.questions:
            raise result
        error = str(result)
