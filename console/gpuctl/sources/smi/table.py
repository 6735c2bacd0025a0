"""Reads the table that nvidia-smi prints when it is given no option."""

import re

from gpuctl.sources.smi.answer import Answer, Card
from gpuctl.sources.smi.facts import Facts

_VERSIONS = re.compile(r"(?:Driver|KMD) Version: (?P<driver>\S+)(?: +CUDA (?:UMD )?Version: (?P<cuda>\S+))?")
_MEMORY = r"(?P<mem_used_bytes>\S+) / (?P<mem_total_bytes>\S+)"
_GPU_LINES = tuple(
    re.compile(pattern)
    for pattern in (
        r"\| ?(?P<index>\d+) (?P<name>[^|]+) (?P<persistence>\S+) ?\| (?P<pci>[\dA-Fa-f:]+\.\d) \S+ \| "
        r"(?P<uncorrected_volatile>\S+) \|",
        r"\| ?\S+ (?P<temp_c>\S+) \S+ (?P<power_w>\S+) / (?P<power_limit_w>\S+) \| "
        rf"(?:{_MEMORY}|[^|]+) \| (?P<util_pct>\S+) [^|]+\|",
        r"\| \| \| (?P<mig_mode>\S+) \|",
    )
)
_MIG = re.compile(rf"\| (?P<gpu>\d+) (?P<gi>\d+) (?P<ci>\d+) \d+ \| {_MEMORY} \|")
_PROCESS = re.compile(
    r"\| (?P<gpu>\d+) (?:(?P<gi>\S+) (?P<ci>\S+) )?(?P<pid>\d+) [CGM+]+ (?P<command>.+) "
    r"(?P<mem_used_bytes>\S+) \|"
)


def read_table(text: str) -> Answer:
    answer = Answer()
    lines = [" ".join(line[:300].split()) for line in text.strip().splitlines()]
    for line in lines:
        if match := _VERSIONS.search(line):
            answer.facts = _facts(match)
        elif match := _GPU_LINES[0].match(line):
            card = answer.add(Card(_facts(match)))
            if "..." in card.facts["name"]:
                del card.facts["name"]
        elif answer.cards and (match := _GPU_LINES[1].match(line) or _GPU_LINES[2].match(line)):
            card.facts.update(_facts(match))
        elif match := _MIG.match(line) or _PROCESS.match(line):
            for owner in answer.cards:
                if owner.facts["index"] == match["gpu"]:
                    (owner.migs if match.re is _MIG else owner.processes).append(_facts(match))
    if not (lines and re.fullmatch(r"\+[-+]+\+", lines[-1])):
        answer.notes.append("it is cut off")
    return answer


def _facts(match: re.Match[str]) -> Facts:
    return Facts({name: value for name, value in match.groupdict().items() if value})
