"""How an action ended."""

from msgspec import Struct

from gpuctl.actions.plan import Check, Plan
from gpuctl.store.records import Result, TargetEnded

EXIT_STATUS: dict[Result, int] = {
    "done": 0,
    "dry_run": 0,
    "failed": 1,
    "stopped": 1,
    "refused": 4,
    "waiting": 5,
}


class Outcome(Struct, frozen=True):
    plan: Plan
    result: Result
    verdicts: tuple[TargetEnded, ...] = ()
    refusals: tuple[Check, ...] = ()
    journal_error: str | None = None
    """Set where the journal misses some of what was done."""

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.result]


def refused(plan: Plan, *checks: Check) -> Outcome:
    return Outcome(plan, "refused", refusals=checks)
