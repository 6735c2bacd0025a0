"""Which nodes can be compared with each other."""

from typing import NamedTuple

from gpuctl.model.node import Node


class Hardware(NamedTuple):
    gpu: str | None
    product: str | None

    def __str__(self) -> str:
        return " in ".join(filter(None, self)) or "unknown hardware"


def hardware_of(node: Node) -> Hardware:
    """The GPU model and the make of the machine. Counts are left out: a missing part is what peers show."""
    for gpu in node.report.gpus:
        if gpu.name:
            return Hardware(gpu.name, node.report.chassis.product)
    return Hardware(None, node.report.chassis.product)
