"""One boot of a node. It is in the journal before the order is given, so that no reboot is ordered twice."""

import msgspec
from msgspec import Struct

from gpuctl.actions.context import Context
from gpuctl.actions.node.verification import links_up
from gpuctl.actions.repair.history import symptoms
from gpuctl.model.errors import UsageError
from gpuctl.model.node import Node


class Boot(Struct, frozen=True):
    id: str | None
    """Not known of a node that was dead when gpuctl first looked."""
    started_at: float | None
    """As the scheduler has it."""
    gpus: int
    linked: tuple[str, ...]
    symptoms: str

    def is_over(self, node: Node) -> bool:
        if node.reach != "ok":
            return False
        if self.id:
            return node.report.host.boot_id not in (None, self.id)
        if self.started_at and node.scheduled:
            return (node.scheduled.booted_at or 0) > self.started_at
        return True

    @property
    def fact(self) -> str:
        return msgspec.json.encode(self).decode()


def present_boot(node: Node) -> Boot:
    return Boot(
        node.report.host.boot_id,
        node.scheduled.booted_at if node.scheduled else None,
        len(node.report.gpus),
        tuple(gpu.pci for gpu in node.report.gpus if links_up(gpu)),
        symptoms(node),
    )


def ordered_boot(context: Context, name: str) -> Boot | None:
    """The boot that this action has already tried to end, where it is being continued."""
    fact = context.earlier and context.earlier.facts(name).get("boot")
    try:
        return msgspec.json.decode(fact, type=Boot) if fact else None
    except msgspec.DecodeError:
        raise UsageError(f"action {context.id} has a damaged record of its reboot", "Start afresh") from None
