"""What a job's output and its accounting say, in lines and as JSON."""

from collections.abc import Iterator

from msgspec import to_builtins
from rich.text import Text

from gpuctl.model.joblog import EndedJob, LogError, LogReport, Role, Suspect
from gpuctl.model.scheduling import Job
from gpuctl.model.text import counted
from gpuctl.views import look, units
from gpuctl.views.documents import Document
from gpuctl.views.pages.facts import said

MAX_WHO = 60

_ADVICE: dict[Suspect, str | None] = {
    "gpu": "That points to the GPU: see its node's findings before the job runs there again.",
    "node": "That points to the node: see its findings before the job runs there again.",
    "network": "See the ports at both ends, and whether that peer's process had died.",
    "job": "That usually comes from the job itself: tell its owner.",
    "unknown": None,
}
_MARKS: dict[Role, tuple[str, str]] = {
    "cause": ("✖", look.CRITICAL),
    "crash": ("✖", look.CRITICAL),
    "exit": ("▲", look.WARNING),
    "victim": ("▲", look.WARNING),
    "stop": ("•", look.PLAIN),
    "warning": ("•", look.FAINT),
}


def ending(ended: EndedJob) -> Iterator[Text]:
    when = units.timestamp(ended.job.ends_at)
    yield said(f"sacct: {ended.state}{_status(ended.exit_code, ended.signal)}" + f", at {when}" * bool(when))
    for step in ended.steps[-3:]:
        text = f"step {step.id} ({step.name}): {step.state}{_status(step.exit_code, step.signal)}"
        yield Text.assemble("  ", said(text, look.FAINT))


def verdict(report: LogReport, *, cut: bool) -> Iterator[Text]:
    first = report.first
    yield said(report.verdict, look.CRITICAL if first else look.PLAIN)
    if first and (advice := _ADVICE[first.suspect]):
        yield Text(advice)
    if cut and report.errors:
        yield Text("Only the end of the output was read, and an earlier line may tell more.", look.FAINT)


def error_line(error: LogError) -> Text:
    glyph, style = _MARKS[error.role]
    who = error.who and (error.who if len(error.who) <= MAX_WHO else error.who[:MAX_WHO] + "…")
    notes = ", ".join(filter(None, (who, counted(error.count, "line") if error.count > 1 else None)))
    return Text.assemble((f"{glyph} ", style), f"{error.library}: {error.title}  ", said(notes, look.FAINT))


def log_document(job: Job, ended: EndedJob | None, report: LogReport, *, cut: bool) -> Document:
    accounting = ended and {
        "state": ended.state,
        "exit_code": ended.exit_code,
        "signal": ended.signal,
        "ended_at": units.timestamp(ended.job.ends_at),
        "steps": to_builtins(ended.steps),
    }
    head = {"job": job.id, "state": job.state, "path": job.output, "cut": cut, "verdict": report.verdict}
    return {**head, **to_builtins(report), "accounting": accounting}


def _status(code: int | None, signal: int | None) -> str:
    return f", signal {signal}" if signal else f", exit code {code}" if code else ""
