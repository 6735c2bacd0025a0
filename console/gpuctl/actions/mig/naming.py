from gpuctl.model.errors import UsageError
from gpuctl.model.gpu import GpuState
from gpuctl.model.node import Node


def resolve(node: Node, word: str) -> GpuState:
    for gpu in node.report.gpus:
        if word in (str(gpu.index), gpu.uuid, gpu.pci):
            return gpu
    raise UsageError(f"{node.name} has no GPU {word}")
