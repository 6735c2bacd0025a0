"""What surrounds the outputs in a paste: prompts, host prefixes, and the remarks of pdsh and clush."""

import re
from typing import NamedTuple

from gpuctl.model.errors import GpuctlError
from gpuctl.model.hostlist import expand

RULER = "-" * 15
"""Above and below the hosts of a block, in `clush -b` and dshbak."""

_HOSTS = r"[A-Za-z0-9][\w.,\[\]-]{0,2000}"
_PREFIX = re.compile(rf"({_HOSTS}):(?: |$)", re.ASCII)
_BLOCK_HEADING = re.compile(rf"({_HOSTS})(?: \(\d+\))?", re.ASCII)
_NO_HOSTS = frozenset(
    {"nvrm", "nvml", "gpuctl", "kernel", "error", "warning", "info", "srun", "stdout", "stderr"}
)
_PROMPT = re.compile(
    r"(?:\([\w.-]+\) )?(?:\[?[\w.-]+@(?P<host>[\w.-]+)[: ][^$#%\n]{0,200}[$#%]|[$#]|(?:ba)?sh-[\d.]+[$#])"
    r"(?: +(?P<command>.*)|$)",
    re.ASCII,
)
_TOOL = r"""["']?(?:sudo (?:-\w+ )*)?(?:\S*/)?(?:nvidia-smi|dmesg|journalctl|ibstat)"""
_OVER_SSH = re.compile(rf"ssh (?:-[qtTAn]+ |-[Jlpio] ?\S+ )*(?:[\w.-]+@)?(\w[\w.-]*) +{_TOOL}", re.ASCII)
_HEADERLESS = re.compile(r"--query-(?:gpu|compute-apps|remapped-rows)[= ]([\w.,]+)")
_FAILURE = re.compile(
    rf"(?:(?:pdsh@[\w.-]+|clush): )?(?:(?P<hosts>{_HOSTS})(?: \(\d+\))?: )?"
    r"(?P<why>(?:ssh )?exited with exit code \d+|command timeout|ssh: .+|dmesg: read kernel buffer failed.*"
    r"|(?:\S+: ){0,3}(?:nvidia-smi|ibstat): (?:command )?not found|Permission denied \(.+)",
    re.ASCII,
)
_QUOTING = re.compile(r"^(?:> ?)+")


class Prompt(NamedTuple):
    hosts: str
    """Where the command ran, if that is sure: a login node's prompt says nothing about `cat`."""
    header: str | None
    """What `--format=csv,noheader` left out."""


def unquoted(line: str) -> str:
    """Without the marks of a quoted mail or chat message."""
    return _QUOTING.sub("", line) if line.startswith(">") else line


def is_fence(bare: str) -> bool:
    return bare.startswith(("```", "~~~", "{code", "{noformat"))


def read_prompt(bare: str) -> Prompt | None:
    if not (match := _PROMPT.match(bare)):
        return None
    command = match["command"] or ""
    if bare.startswith("#") and not re.match(rf"{_TOOL}|(?:ssh|pdsh|clush|cat) ", command):
        return None  # A comment.
    remote = _OVER_SSH.match(command)
    host = remote[1] if remote else match["host"] if re.match(_TOOL, command) else None
    columns = _HEADERLESS.search(command) if "noheader" in command else None
    return Prompt(host or "", columns[1] if columns else None)


def split_prefix(line: str) -> tuple[str, str] | None:
    """What may be hosts, and the rest. A bare number is a rank, from `srun -l`."""
    match = _PREFIX.match(line)
    if not match or match[1].isdigit() or match[1].lower() in _NO_HOSTS:
        return None
    return match[1], line[match.end() :]


def block_hosts(bare: str) -> str | None:
    match = _BLOCK_HEADING.fullmatch(bare)
    return match[1] if match and are_hosts(match[1]) else None


def read_failure(bare: str) -> tuple[str | None, str] | None:
    """The hosts that gave no output, if the line names them, and why."""
    if not (match := _FAILURE.fullmatch(bare)):
        return None
    hosts = match["hosts"]
    named = hosts and hosts not in ("bash", "sh", "zsh", "sudo") and are_hosts(hosts)
    return hosts if named else None, match["why"][:150]


def are_hosts(text: str) -> bool:
    try:
        return bool(expand(text))
    except (GpuctlError, ValueError):
        return False
