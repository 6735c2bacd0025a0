"""The host's kernel events, as rules quote them."""

from gpuctl.model.kernel import HostEvent, HostEventKind
from gpuctl.model.node import Node


def events_since(node: Node, kind: HostEventKind, since: float) -> list[HostEvent]:
    return [
        event for event in node.report.kernel.host_events if event.kind == kind and event.last_at >= since
    ]


def quoted(event: HostEvent) -> str:
    return event.text if event.count == 1 else f"{event.text} (the last of {event.count:,} lines)"


def jobs_then(node: Node, at: float) -> tuple[str, ...]:
    """A job that started after an event did not suffer from it."""
    return tuple(job for job in node.jobs if node.job_starts.get(job, at) <= at)
