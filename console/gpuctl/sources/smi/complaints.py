"""Reads what nvidia-smi says when it cannot do its work."""

import re

from gpuctl.model.report import NvmlState, NvmlStatus
from gpuctl.model.text import one_line
from gpuctl.sources.smi.answer import Answer, Card
from gpuctl.sources.smi.facts import Facts

_NO_HANDLE = re.compile(
    r"Unable to determine the device handle for (?i:GPU) ?(?:\d{1,3}: )?"
    r"(?P<pci>[\dA-Fa-f]{4,8}:[\dA-Fa-f:]{5}\.\d): (?P<why>.+)"
)
_FAILURES: dict[str, NvmlStatus] = {
    "Failed to initialize NVML: Driver/library version mismatch": "mismatch",
    "Failed to initialize NVML: Driver Not Loaded": "no_driver",
    "Failed to initialize NVML: ": "error",
    "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver": "no_driver",
    "No devices were found": "error",
}
OPENINGS = ("Unable to determine the device handle", *_FAILURES)


def read_complaint(line: str) -> Answer | None:
    line = one_line(line.strip()[:200])
    if match := _NO_HANDLE.match(line):
        return Answer(cards=[Card(Facts(pci=match["pci"]), error=match["why"].partition(".")[0])])
    status = next((status for words, status in _FAILURES.items() if line.startswith(words)), None)
    return Answer(failure=NvmlState(status, line.partition(". ")[0])) if status else None
