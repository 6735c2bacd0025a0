"""A Lustre client's connections and traffic, from its own files: no server is called."""

import re
import time
from typing import TYPE_CHECKING

from gpuctl.probe.files import names_in, read_text, rooted
from gpuctl.probe.rates import Meter
from gpuctl.probe.room.figures import rough_rate

if TYPE_CHECKING:
    from gpuctl.probe.room.wire import Lustre, Mount

# Release by release, files move from the first, which anyone can read, to the second, which is root's.
HOMES = ("/proc/fs/lustre", "/sys/kernel/debug/lustre")
TARGET_AWAY_S = 8.0  # An idle connection passes through CONNECTING each time it is used.
EVICTION_MEMORY_S = 3600
MAX_TARGETS = 2048

_WELL = ("FULL", "IDLE")
_TARGET = re.compile(r"(.+)-((?:OST|MDT)[0-9a-f]{4})-(?:osc|mdc)-[0-9a-f]+")
_CURRENT = re.compile(r"current_state: (\S+)")
_CHANGE = re.compile(r"^ - \[ *(\d+), (\S+) *\]", re.MULTILINE)
_TRAFFIC = re.compile(r"^(read|write)_bytes +\d+ samples \[bytes\] \d+ \d+ (\d+)", re.MULTILINE)


def file_system(source: str) -> str:
    """`scratch` from `10.0.0.2@tcp:10.0.0.3@tcp:/scratch/projects`."""
    return source.partition(":/")[2].partition("/")[0]


class LustreClients:
    def __init__(self) -> None:
        self._meters: "dict[tuple[str, str], Meter]" = {}

    def read(self) -> "dict[str, Mount]":
        """By the file system's name."""
        mounts: "dict[str, Mount]" = {name: {"lustre": one} for name, one in _connections().items()}
        for name, totals in _traffic().items():
            read, written = (
                self._meters.setdefault((name, way), Meter()).rate(totals[way], time.monotonic())
                for way in ("read", "write")
            )
            mount = mounts.setdefault(name, {})
            mount.update({"read_bytes_per_s": rough_rate(read), "write_bytes_per_s": rough_rate(written)})
        return mounts


def _folders(kind: str) -> "list[tuple[str, str]]":
    homes = [rooted(f"{home}/{kind}") for home in HOMES]
    return [(name, f"{home}/{name}") for home in homes for name in names_in(home)[:MAX_TARGETS]]


def _connections() -> "dict[str, Lustre]":
    found: "dict[str, Lustre]" = {}
    seen = set()
    for name, folder in _folders("mdc") + _folders("osc"):
        named = _TARGET.fullmatch(name)
        text = read_text(f"{folder}/state") if named and named.groups() not in seen else ""
        current = _CURRENT.match(text)
        if not (named and current):
            continue
        seen.add(named.groups())
        system, target = named.groups()
        lustre = found.setdefault(system, {"targets": 0, "away": [], "evicted_by": []})
        lustre["targets"] += 1
        history = [(time.time() - int(at), state) for at, state in _CHANGE.findall(text)]
        if any(state == "EVICTED" and age < EVICTION_MEMORY_S for age, state in history):
            lustre["evicted_by"].append(target)
        if current.group(1) not in _WELL and _away_for(history) >= TARGET_AWAY_S:
            server = read_text(f"{folder}/{'ost' if target.startswith('OST') else 'mds'}_server_uuid")
            state = "DEACTIVATED" if server.endswith("DEACTIVATED") else current.group(1)
            lustre["away"].append({"name": target, "state": state})
    return found


def _away_for(history: "list[tuple[float, str]]") -> float:
    """Seconds since it was last well, from its last changes of state, oldest first."""
    last_well = max((at for at, (_, state) in enumerate(history) if state in _WELL), default=None)
    if last_well is None:
        return float("inf")
    return history[last_well + 1][0] if last_well + 1 < len(history) else 0.0


def _traffic() -> "dict[str, dict[str, int]]":
    """Bytes that programs read and wrote. A counter that is still 0 has no line."""
    found: "dict[str, dict[str, int]]" = {}
    for name, folder in _folders("llite"):
        text = read_text(f"{folder}/stats")
        if text:
            totals = found.setdefault(name.rpartition("-")[0], {"read": 0, "write": 0})
            for way, count in _TRAFFIC.findall(text):
                totals[way] += int(count)
    return found
