"""The actions that a screen offers for what is selected."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from gpuctl.actions.claim import is_out
from gpuctl.actions.drain import Drain
from gpuctl.actions.plan import Action
from gpuctl.actions.resume import Resume
from gpuctl.model.finding import Finding, GpuRef
from gpuctl.model.snapshot import Snapshot
from gpuctl.monitor.cluster import Cluster
from gpuctl.sources.scheduler import CanDrain


class Selection(NamedTuple):
    """The marked rows, or the one under the cursor. A GPU's node is among `nodes` too."""

    nodes: tuple[str, ...] = ()
    gpus: tuple[GpuRef, ...] = ()
    jobs: tuple[str, ...] = ()
    finding: Finding | None = None


class Question(NamedTuple):
    name: str
    prompt: str
    default: str = ""


class Offer(NamedTuple):
    label: str
    summary: str
    questions: tuple[Question, ...]
    build: Callable[[Mapping[str, str]], Action]
    """Takes the answers by name. It, or preparing its action, raises UsageError for a bad one."""


def offers(cluster: Cluster, selection: Selection) -> list[Offer]:
    """The likeliest first."""
    snapshot = cluster.monitor.snapshot
    scheduled = [
        node.scheduled for name in selection.nodes if (node := snapshot.nodes.get(name)) and node.scheduled
    ]
    if not scheduled or not isinstance(cluster.scheduler, CanDrain):
        return []
    nodes = tuple(node.name for node in scheduled)
    drain = Offer(
        "Drain",
        "no new jobs start; running ones go on",
        (Question("reason", "Reason", _likely_reason(snapshot, selection)),),
        lambda answers: Drain(nodes, answers["reason"]),
    )
    resume = Offer("Resume", "back in service, if healthy", (), lambda _: Resume(nodes))
    if all(map(is_out, scheduled)):
        return [resume, drain]
    return [drain, resume] if any(map(is_out, scheduled)) else [drain]


def _likely_reason(snapshot: Snapshot, selection: Selection) -> str:
    finding = selection.finding
    if finding is None and len(selection.nodes) == 1:
        finding = next((one for one in snapshot.node_findings(selection.nodes[0]) if not one.blind), None)
    if finding is None:
        return ""
    if len(finding.gpus) != 1:
        return finding.title
    gpu = finding.gpus[0]
    return f"GPU {gpu.pci if gpu.index is None else gpu.index}: {finding.title}"
