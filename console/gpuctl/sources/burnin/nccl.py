"""The table of nccl-tests, whose columns differ between versions and collectives."""

import re

from gpuctl.model.burnin.results import Measurement
from gpuctl.sources.burnin.figures import NO_RESULT, NUMBER

# From `mpirun --tag-output` and `srun --label`.
_TAG = re.compile(r"^(?:\[[\w@,-]+\]<std(?:out|err)>:| *[0-9]+:)", re.MULTILINE)
_BOUNDS = re.compile(r"^# Out of bounds values *: *([0-9]{1,20}) ", re.MULTILINE)
_AVERAGE = re.compile(rf"^# Avg bus bandwidth *: *({NUMBER})", re.MULTILINE)
_RANK = re.compile(r"^# +Rank +([0-9]+) ", re.MULTILINE)


def read_nccl(text: str) -> Measurement:
    """The value is the out-of-place bus bandwidth at the largest size."""
    text = _TAG.sub("", text)
    columns: list[str] = []
    bandwidths: dict[int, float] = {}
    wrong, checked = 0, False
    for words in map(str.split, text.splitlines()):
        if words[:2] == ["#", "size"] and "busbw" in words:
            columns = words[words.index("busbw") :]
        elif columns and len(words) > len(columns) and re.fullmatch("[0-9]{1,20}", words[0]):
            # From the right, as a collective that reduces nothing leaves `redop` blank.
            row = list(zip(columns, words[-len(columns) :], strict=True))
            if re.fullmatch(NUMBER, row[0][1]):
                bandwidths[int(words[0])] = float(row[0][1])
                wrong += sum(name == "#wrong" and word not in ("0", "N/A") for name, word in row)
                checked |= any(name in ("#wrong", "error") and word != "N/A" for name, word in row)
    bounds, averages = _BOUNDS.findall(text), _AVERAGE.findall(text)
    if wrong or any(map(int, bounds)):
        return Measurement(fault="the collective gave wrong results")
    if not (bandwidths and bounds and averages):
        return NO_RESULT
    if len(averages) > 1:
        return Measurement(fault="each rank ran by itself: build nccl-tests with MPI=1, and check --mpi")
    size = max(bandwidths)
    parts = {"bytes": float(size), "average": float(averages[0])}
    if ranks := len(set(_RANK.findall(text))):
        parts["ranks"] = ranks
    notes = () if checked else ("its results were not checked: give it -c 1",)
    return Measurement(bandwidths[size], "GB/s", parts, notes)
