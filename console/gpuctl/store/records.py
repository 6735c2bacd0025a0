"""The lines of a journal file, and what they add up to. Readers skip fields and kinds they do not know."""

from typing import Any, Literal

from msgspec import Struct

VERSION = 1

Verdict = Literal["done", "unchanged", "failed", "skipped", "waiting"]
Result = Literal["done", "failed", "stopped", "waiting", "refused", "dry_run"]
Status = Result | Literal["running", "interrupted"]


class Record(Struct, frozen=True, kw_only=True, tag_field="t", omit_defaults=True):
    at: float


class Began(Record, tag="began"):
    version: int
    id: str
    user: str
    host: str
    cluster: str
    title: str
    action: dict[str, Any]
    """What was asked for, as the action's own fields."""
    targets: tuple[str, ...]
    jobs: tuple[str, ...] = ()
    forced: tuple[str, ...] = ()


class StepBegan(Record, tag="step"):
    """Written before the step changes anything."""

    target: str
    title: str
    commands: tuple[str, ...] = ()
    undo: tuple[str, ...] = ()


class Ran(Record, tag="ran"):
    target: str
    command: str
    ok: bool
    output: str = ""


class StepEnded(Record, tag="step_ended"):
    target: str
    title: str
    ok: bool
    detail: str


class TargetEnded(Record, tag="target_ended"):
    target: str
    verdict: Verdict
    detail: str


class Ended(Record, tag="ended"):
    result: Result


AnyRecord = Began | StepBegan | Ran | StepEnded | TargetEnded | Ended


class Entry(Struct, frozen=True):
    """One action, as far as it got."""

    began: Began
    records: tuple[AnyRecord, ...]
    status: Status
    damaged_lines: int = 0

    @property
    def id(self) -> str:
        return self.began.id

    @property
    def verdicts(self) -> dict[str, TargetEnded]:
        return {record.target: record for record in self.records if isinstance(record, TargetEnded)}
