"""Reads `perfquery`."""

import re

from gpuctl.model.port_detail import PortCounts

_HEADING = re.compile(r"# .*: Lid (\d{1,5}) port (\d{1,3})\b")
_COUNTER = re.compile(r"(\w+):\.*(\d{1,20})")
_SYSFS_NAMES = {
    "SymbolErrorCounter": "symbol_error",
    "LinkErrorRecoveryCounter": "link_error_recovery",
    "LinkDownedCounter": "link_downed",
    "VL15Dropped": "VL15_dropped",
    "QP1Dropped": "QP1_dropped",
}
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def read_perfquery(text: str) -> list[PortCounts]:
    ports: list[PortCounts] = []
    for line in map(str.strip, text.splitlines()):
        if heading := _HEADING.match(line):
            ports.append(PortCounts(int(heading[1]), int(heading[2])))
        elif ports and (counter := _COUNTER.fullmatch(line)) and "Select" not in counter[1]:
            ports[-1].counters[_name(counter[1])] = int(counter[2])
    return ports


def _name(label: str) -> str:
    return _SYSFS_NAMES.get(label) or _WORD_START.sub("_", label).lower().replace("_pkts", "_packets")
