"""Reads `nvidia-smi -L` and `nvidia-smi nvlink -s`, which name each GPU alike."""

import re

from gpuctl.model.gpu import NvLink
from gpuctl.sources.smi.answer import Answer, Card
from gpuctl.sources.smi.facts import Facts, quantity

GPU_LINE = r"GPU (?P<index>\d{1,3}): (?P<name>.{1,100}) \(UUID: (?P<uuid>[\w-]{1,80})\)"

_MIG = re.compile(r"MIG (?P<profile>\S{1,40}) +Device +\d+: \(UUID: (?P<uuid>[\w/-]{1,80})\)")
_LINK = re.compile(r"Link (\d{1,3}): (<inactive>|[\d.]+ GB/s)$")


def read_list(text: str) -> Answer:
    answer = Answer()
    for line in map(str.strip, text.splitlines()):
        if match := re.match(GPU_LINE, line):
            card = answer.add(Card(Facts(match.groupdict())))
        elif not answer.cards:
            continue
        elif match := _MIG.match(line):
            if match.groupdict() not in card.migs:
                card.migs.append(Facts(match.groupdict()))
        elif match := _LINK.match(line):
            speed = quantity(match[2])
            card.links.append(NvLink(int(match[1]), bool(speed), round(speed) if speed else None))
        elif "all links are inactive" in line.lower():
            answer.notes.append(
                f"GPU {card.facts['index']} has no active NVLink, which is normal under MIG or with no bridge"
            )
        elif line.startswith(("GPU", "MIG")):
            answer.notes.append("it is cut off")
    return answer
