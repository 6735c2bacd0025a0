"""Reads `nvidia-smi -q`, where indentation tells which heading a value is under."""

import re

from gpuctl.sources.smi.answer import Answer, Card
from gpuctl.sources.smi.facts import Facts

GPU_HEADING = r"GPU ([0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.\d)"

Printed = dict[str, str]


def read_query(text: str) -> Answer:
    head: Printed = {}
    gpus: list[Printed] = []
    under: list[tuple[int, str]] = []
    flat = True
    for line in filter(str.strip, text.expandtabs(4).splitlines()):
        label, colon, value = (part.strip() for part in line.partition(":"))
        depth = len(line) - len(line.lstrip())
        if heading := re.fullmatch(GPU_HEADING, line.strip()):
            gpus.append({"pci.bus_id": heading[1]})
            under, records = [], {"mig device": 0, "processes": 0}
            continue
        if not gpus:
            head[label.lower()] = value
            continue
        flat &= not depth
        under = [step for step in under if step[0] < depth]
        steps, label = [step[1] for step in under], " ".join(label.lower().split())
        if not colon:
            records["mig device"] += label == "mig device"
            under = [*under[:8], (depth, label)]
            continue
        if steps[:1] == ["processes"]:
            # A process begins with its GPU instance, or on old drivers with its pid.
            repeated = f"processes/{records['processes']}/{label}" in gpus[-1]
            records["processes"] += repeated
            label = "process_name" if label == "name" else label
        if steps and steps[0] in records:
            steps.insert(1, str(records[steps[0]]))
        gpus[-1]["/".join([*steps, label])] = value
    cut = _is_cut(gpus) and "attached units" not in head
    if cut and text.rstrip()[-1:] in set("0123456789.") and ": " in text.rstrip().rpartition("\n")[2]:
        (gpus[-1] if gpus else head).popitem()  # The first digits of a number are another number.
    answer = Answer(Facts.of(head))
    for printed in gpus:
        answer.add(Card(Facts.of(printed), _records(printed, "mig device"), _records(printed, "processes")))
    answer.count_gpus(cut=cut)
    if flat and gpus:
        answer.notes.append("its indentation is lost, so most of its values cannot be placed")
    return answer


def _records(printed: Printed, heading: str) -> list[Facts]:
    records: dict[str, Printed] = {}
    for path, value in printed.items():
        if path.startswith(f"{heading}/") and path.count("/") > 1:
            _, number, rest = path.split("/", 2)
            records.setdefault(number, {})[rest] = value
    return [Facts.of(record) for record in records.values()]


def _is_cut(gpus: list[Printed]) -> bool:
    """The whole report on a GPU reaches its processes. One of `-d` has no product name."""
    if not gpus:
        return True
    return "product name" in gpus[-1] and not any(path.startswith("processes") for path in gpus[-1])
