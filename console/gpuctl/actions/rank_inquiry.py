"""Reads the ranks and the NCCL settings of a job's processes. It changes nothing, but may need root."""

import asyncio
import re
import time
from collections.abc import Iterable

from msgspec import convert
from msgspec.structs import asdict

from gpuctl.actions.node.access import NodeAccess
from gpuctl.actions.node.privileged import sudo
from gpuctl.model.environments import Environment, Environments
from gpuctl.model.errors import GpuctlError
from gpuctl.model.gpu import Process
from gpuctl.model.hostlist import fold
from gpuctl.model.node import Node
from gpuctl.model.variables import ALLOWED_LINE, RANK_VARIABLES, SETTINGS
from gpuctl.probe.launchers import place_in_job
from gpuctl.transport.host import Dialer

NODES_AT_ONCE = 16
GREP_S = 10.0
MAX_SETTING_CHARS = 200

_RECORD = re.compile(r"/proc/(\d{1,9})/environ:(\w+)=(.*)", re.DOTALL)
_UNREAD = re.compile(r"^grep: /proc/(\d{1,9})/environ: ", re.MULTILINE)


async def read_environments(dialer: Dialer | None, nodes: Iterable[Node], job_id: str) -> Environments:
    turns = asyncio.Semaphore(NODES_AT_ONCE)
    read: list[Environment] = []
    gaps: dict[str, list[str]] = {}

    async def ask(node: Node) -> None:
        access = NodeAccess(dialer, node.name, node.scheduled.address if node.scheduled else None, GREP_S)
        processes = {one.pid: one for one in node.report.processes if one.job == job_id}
        async with turns:
            try:
                read.extend(await _read(access, node.name, processes) if processes else ())
            except GpuctlError as error:
                gaps.setdefault(str(error).replace(node.name, "the node"), []).append(node.name)
            finally:
                await access.close()

    await asyncio.gather(*map(ask, nodes))
    return Environments(
        time.time(),
        {(one.node, one.process.pid, one.process.start_ticks): one for one in read},
        tuple(f"{fold(names)}: {why}" for why, names in gaps.items()),
    )


async def _read(access: NodeAccess, node: str, processes: dict[int, Process]) -> list[Environment]:
    """Only the allowed variables leave the node. Root is asked for only where the probe was refused."""
    argv = ("grep", "-azxHE", ALLOWED_LINE, *(f"/proc/{pid}/environ" for pid in processes))
    hidden = any(process.environ_hidden for process in processes.values())
    result = await access.read(sudo(*argv) if hidden else argv)
    stderr = result.stderr.decode(errors="replace")
    unread = set(map(int, _UNREAD.findall(stderr)))
    if (result.status and stderr.strip() and not unread) or unread == set(processes) or result.status > 2:
        said = stderr.strip().rpartition("\n")[2][:200]
        if hidden and not unread:
            raise GpuctlError(f"another user's processes need root ({said})", "See `gpuctl sudoers`")
        raise GpuctlError(f"its processes could not be read ({said})")
    found = variables_by_pid(result.stdout)
    return [
        _environment(node, one, found.get(pid, {})) for pid, one in processes.items() if pid not in unread
    ]


def variables_by_pid(output: bytes) -> dict[int, dict[str, str]]:
    """From `grep -zH`. As for `getenv`, the first of two with one name counts."""
    found: dict[int, dict[str, str]] = {}
    for record in output.decode(errors="replace").split("\0"):
        if (match := _RECORD.fullmatch(record)) and match[2] in (*RANK_VARIABLES, *SETTINGS):
            found.setdefault(int(match[1]), {}).setdefault(match[2], match[3])
    return found


def _environment(node: str, process: Process, variables: dict[str, str]) -> Environment:
    if process.worker is None:
        process = convert(asdict(process) | dict(place_in_job(variables)), Process)
    settings = {name: value[:MAX_SETTING_CHARS] for name, value in variables.items() if name in SETTINGS}
    return Environment(node, process, settings)
