"""Asks py-spy where a job's GPU processes stand. It changes and pauses nothing."""

import asyncio
import time

from gpuctl.actions.node.access import NodeAccess
from gpuctl.actions.node.privileged import sudo
from gpuctl.model.errors import GpuctlError, SourceError
from gpuctl.model.node import Node
from gpuctl.model.snapshot import Snapshot
from gpuctl.model.stacks import Frame, Member, Stacks, grouped
from gpuctl.sources.joblog.pyspy import dump_command, main_stack
from gpuctl.transport.host import Dialer, Result

DUMP_S = 10.0
NODES_AT_ONCE = 16
NOT_FOUND = 127
TRIES = 3

Dump = tuple[Member, tuple[Frame, ...] | str]


async def dump_stacks(dialer: Dialer | None, snapshot: Snapshot, job_id: str) -> Stacks:
    turns = asyncio.Semaphore(NODES_AT_ONCE)

    async def visit(node: Node, members: list[Member]) -> list[Dump]:
        async with turns:
            return await _dump_node(dialer, node, members)

    found = {node.name: members for node in snapshot.nodes.values() if (members := _members(node, job_id))}
    if not found:
        raise SourceError(
            f"no GPU process of job {job_id} is in sight", "It must be running, on nodes that answer"
        )
    dumps = await asyncio.gather(*(visit(snapshot.nodes[name], members) for name, members in found.items()))
    job = snapshot.jobs.get(job_id)
    unseen = tuple(name for name in (job.nodes if job else ()) if name not in found)
    return Stacks(time.time(), grouped(dump for of_node in dumps for dump in of_node), unseen)


def _members(node: Node, job_id: str) -> list[Member]:
    """A silent node's pids may be another's by now."""
    processes = node.report.processes if node.reach == "ok" else ()
    return list(
        {one.pid: Member(node.name, one.pid, one.rank) for one in processes if one.job == job_id}.values()
    )


async def _dump_node(dialer: Dialer | None, node: Node, members: list[Member]) -> list[Dump]:
    access = NodeAccess(dialer, node.name, node.scheduled.address if node.scheduled else None, DUMP_S)
    dumps: list[Dump] = []
    try:
        for member in members:
            dumps.append((member, await _dump(access, member.pid)))
    except GpuctlError as error:  # The others would each wait as long for the same end.
        dumps += [(member, str(error)) for member in members[len(dumps) :]]
    finally:
        await access.close()
    return dumps


async def _dump(access: NodeAccess, pid: int) -> tuple[Frame, ...] | str:
    argv = dump_command(pid)
    for _ in range(TRIES):  # A process that is not paused may change while it is read.
        result = await access.read(argv)
        if result.status == 0:
            try:
                return main_stack(result.stdout)
            except SourceError as error:
                return str(error)
        said = _said(result)
        if result.status == NOT_FOUND and argv[0] != "sudo":
            raise SourceError("py-spy is not installed on the node", "Put it in /usr/local/bin")
        if result.status == NOT_FOUND or said.startswith("sudo:"):
            raise SourceError(f"py-spy needs root ({said})", "See `gpuctl sudoers`")
        if "find python version" in said:
            return "it is not a Python that py-spy knows"
        if b"permission denied" in result.stderr.lower() and argv[0] != "sudo":
            argv = sudo(*argv)
    return f"py-spy failed: {said}"


def _said(result: Result) -> str:
    return (
        result.stderr.decode(errors="replace").strip().partition("\n")[0][:200] or f"status {result.status}"
    )
