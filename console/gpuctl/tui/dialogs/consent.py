"""The question under a preview, and whether what is typed answers it."""

from rich.console import Console
from rich.text import Text
from textual import events

from gpuctl.actions.plan import Plan
from gpuctl.views import look
from gpuctl.views.pages.facts import said

MAX_TYPED = 300


class Consent:
    """A destructive plan wants its `typed_answer` and Enter. Any other wants `y`."""

    def __init__(self, plan: Plan, *, dry_run: bool) -> None:
        self.plan = plan
        self.wanted = plan.typed_answer
        self._dry_run = dry_run
        self._typed = ""
        self._wrong = False

    def given_by(self, event: events.Key) -> bool:
        if self.wanted is None:
            return event.key == "y"
        if event.key == "enter":
            self._wrong = bool(self._typed) and self._typed.strip() != self.wanted
            return self._typed.strip() == self.wanted
        if event.key in ("backspace", "ctrl+u"):
            self._typed, self._wrong = self._typed[:-1] if event.key == "backspace" else "", False
        elif event.is_printable:
            self.add(event.character or "")
        return False

    def add(self, text: str) -> None:
        """A pasted line end is no Enter."""
        self._typed = (self._typed + "".join(filter(str.isprintable, text)))[:MAX_TYPED]
        self._wrong = False

    def lines(self, console: Console, width: int) -> list[Text]:
        dry = " Dry run: nothing will be changed." * self._dry_run
        lines = [said(f"{self.plan.title} on {self.plan.cluster}?{dry}", "bold")]
        if self.wanted is not None:
            lines.append(self._prompt(self.wanted))
        return [part for line in lines for part in line.wrap(console, max(1, width), overflow="fold")]

    def _prompt(self, wanted: str) -> Text:
        named = any(part.target == wanted for part in self.plan.proposal.parts)
        count = "" if named else f", the number of {'jobs' if self.plan.action.on_jobs else 'nodes'},"
        return Text.assemble(
            "Type ",
            said(wanted, "bold"),
            f"{count} to go on: ",
            said(self._typed, look.ACCENT),
            ("_", "reverse"),
            ("  ▲ that does not match" * self._wrong, look.WARNING),
        )
