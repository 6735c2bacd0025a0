"""Host lists as users give them: `gpu[001-064]`, `@group`, `^FILE`."""

import math
import re
from pathlib import Path

from ClusterShell.NodeSet import NodeSet, NodeSetException
from ClusterShell.NodeUtils import GroupResolverError, GroupSourceError

from gpuctl.config.textfile import read_text
from gpuctl.model.errors import UsageError
from gpuctl.model.text import natural_key

MAX_HOSTS = 100_000
MAX_FILE_BYTES = 4 << 20

_NAME = re.compile(r"\w[\w.-]{0,252}", re.ASCII)
_SEPARATOR = re.compile(r"[\s,]+(?![^\[]{0,4096}\])")
_REMEDY = "Write names as gpu[001-064],login1, a group as @name, or a file as ^FILE"


def read_host_list(text: str) -> tuple[str, ...]:
    """The names in natural order, each once. Never empty."""
    text = text.strip()
    where = repr(text[:80])
    if text.startswith("^"):
        content = read_text(Path(text[1:]).expanduser(), "host file", MAX_FILE_BYTES)
        where, text = f"in {text[1:]}", re.sub(r"#.*", "", content)
    if not (names := expand_hosts(text)):
        raise UsageError(f"the host list {where} names no node", _REMEDY)
    return names


def expand_hosts(text: str) -> tuple[str, ...]:
    patterns = [pattern.replace(" ", "") for pattern in _SEPARATOR.split(text) if pattern]
    if sum(map(_most_names, patterns)) > MAX_HOSTS:
        raise UsageError(f"the host list names more than {MAX_HOSTS:,} nodes", "Check its ranges")
    plain = all(map(_NAME.fullmatch, patterns))
    try:
        names = set(patterns) if plain else set(NodeSet(",".join(patterns)))
    except (NodeSetException, GroupResolverError, GroupSourceError, ValueError) as error:
        raise UsageError(f"cannot read the host list: {str(error)[:120]}", _REMEDY) from None
    if bad := next((name for name in names if not _NAME.fullmatch(name)), None):
        raise UsageError(f"{bad[:80]!r} is not a host name", _REMEDY)
    return tuple(sorted(names, key=natural_key))


def _most_names(pattern: str) -> int:
    """An upper bound, found before ClusterShell spends memory on the ranges."""
    return sum(
        math.prod(
            sum(abs(int(last or first) - int(first)) + 1 for first, last in ranges) or 1
            for ranges in (re.findall(r"(\d{1,30})(?:-(\d{1,30}))?", inside) for inside in brackets)
        )
        for brackets in (re.findall(r"\[([^\[\]]*)\]", operand) for operand in re.split(r"[!&^]", pattern))
    )
