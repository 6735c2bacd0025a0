"""The journal as a table, and one action in full."""

import itertools
from collections.abc import Sequence
from datetime import datetime

from rich.text import Text

from gpuctl.model.text import counted, one_line
from gpuctl.store.journal import Journal, JournalError
from gpuctl.store.records import AnyRecord, Entry, StepBegan, StepEnded
from gpuctl.views import look
from gpuctl.views.listing import FILTER_ONLY, Column, Listing
from gpuctl.views.preview import progress, verdicts

MAX_UNFINISHED = 3

STATUS_STYLE = {
    "done": look.GOOD,
    "failed": look.CRITICAL,
    "refused": look.CRITICAL,
    "interrupted": look.CRITICAL,
    "stopped": look.WARNING,
    "waiting": look.WARNING,
    "running": look.ACCENT,
}


def _local_time(at: float, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    return datetime.fromtimestamp(min(max(at, 0), 1e11)).astimezone().strftime(pattern)


def _summary(entry: Entry) -> str | None:
    if entry.status in ("running", "interrupted"):
        return _last_step(entry).strip() or None
    worst = sorted(entry.verdicts.values(), key=lambda ended: ended.verdict in ("done", "unchanged"))
    return worst[0].detail if worst else None


_COLUMNS: tuple[Column[Entry], ...] = (
    Column("id", "ID", lambda _, entry: entry.id, 6),
    Column("at", "WHEN", lambda _, entry: _local_time(entry.began.at), 19, priority=1),
    Column("user", "USER", lambda _, entry: entry.began.user, 8),
    Column("title", "ACTION", lambda _, entry: entry.began.title, 20, grows=True),
    Column(
        "result",
        "RESULT",
        lambda _, entry: entry.status,
        11,
        style=lambda _, entry: STATUS_STYLE.get(entry.status, look.PLAIN),
    ),
    Column("cluster", "CLUSTER", lambda _, entry: entry.began.cluster, 10, priority=3, grows=True),
    Column("detail", "DETAIL", lambda _, entry: _summary(entry), 20, priority=2, grows=True),
    Column("node", "NODES", lambda _, entry: entry.began.targets, 12, "hosts", priority=FILTER_ONLY),
)


def actions_listing(entries: Sequence[Entry]) -> Listing[Entry]:
    return Listing(
        "actions", _COLUMNS, lambda _: entries, lambda entry: entry.id, lambda entry: entry.began.targets
    )


def headline(entry: Entry) -> Text:
    status = entry.status
    return Text.assemble((one_line(entry.began.title), "bold"), "  ", (status, STATUS_STYLE.get(status, "")))


def unechoed(records: Sequence[AnyRecord]) -> list[AnyRecord]:
    """A step that holds others ends with the words of its last one, which need not be read twice."""
    return [
        record
        for before, record in itertools.pairwise([None, *records])
        if record and not (_ending(record) and _ending(record) == _ending(before))
    ]


def _ending(record: AnyRecord | None) -> tuple[str, str] | None:
    return (record.target, record.detail) if isinstance(record, StepEnded) else None


def course(entry: Entry, *, whole: bool) -> list[Text]:
    """Each step and command with its time, and how it ended."""
    lines = [
        Text.assemble((_local_time(record.at, "%H:%M:%S "), look.FAINT), line)
        for record in unechoed(entry.records)
        for line in progress(record, whole=whole)
    ]
    # The verdicts of one that has been continued are those of its last try.
    return (
        lines
        if entry.status == "running"
        else [*lines, Text(), *verdicts(entry.verdicts.values(), entry.began.on_jobs)]
    )


def story(entry: Entry) -> list[Text]:
    """Who, what and when, each command with its output, and the result."""
    began = entry.began
    facts = {
        "action": began.id,
        "by": f"{began.user} on {began.host}",
        "cluster": began.cluster,
        "started": _local_time(began.at, "%Y-%m-%d %H:%M:%S %Z"),
        "reason": str(began.action.get("reason") or ""),
        "jobs": ", ".join(began.jobs),
        "forced": ", ".join(began.forced),
    }
    lines = [headline(entry)]
    lines += [
        Text.assemble((f"{name:<9}", look.FAINT), one_line(fact)) for name, fact in facts.items() if fact
    ]
    lines += [Text(), *course(entry, whole=True)]
    if undo := [line for record in entry.records if isinstance(record, StepBegan) for line in record.undo]:
        lines += [Text(), Text("To undo by hand", "bold"), *(Text(f"  {one_line(line)}") for line in undo)]
    if entry.damaged_lines:
        lines.append(
            Text(f"{counted(entry.damaged_lines, 'line')} of its file could not be read.", look.WARNING)
        )
    return lines


def half_done(journal: Journal, cluster: str) -> list[Entry]:
    try:
        return [one for one in journal.entries()[0] if one.unfinished and one.began.cluster == cluster]
    except JournalError:
        return []  # The check `journal` and the Actions screen say what is wrong with it.


def standing(entry: Entry) -> str:
    began = entry.began
    return one_line(f"{began.title} by {began.user} is unfinished ({entry.status}{_last_step(entry)})")


def unfinished(journal: Journal, cluster: str) -> list[str]:
    """A line for each of the latest actions that was left half-done on this cluster."""
    entries = half_done(journal, cluster)
    lines = [
        f"{standing(entry)}: `gpuctl actions continue {one_line(entry.id)}` or `undo`"
        for entry in entries[:MAX_UNFINISHED]
    ]
    more = len(entries) - len(lines)
    return (
        [*lines, f"{counted(more, 'more action')} unfinished: see `gpuctl actions list`"] if more else lines
    )


def _last_step(entry: Entry) -> str:
    done = {(end.target, end.title) for end in entry.records if isinstance(end, StepEnded) and end.ok}
    begun = [
        step
        for step in entry.records
        if isinstance(step, StepBegan) and (step.target, step.title) not in done
    ]
    return f" at: {begun[-1].title}" if begun else ""
