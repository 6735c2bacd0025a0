"""Slurm's JSON as people save it: a reply of slurmrestd or `--json`, one record of it, or its first part."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec import Raw, Struct

from gpuctl.model.errors import GpuctlError
from gpuctl.model.scheduling import Schedule
from gpuctl.model.text import counted
from gpuctl.sources.slurm import replies
from gpuctl.sources.slurm.replies import Envelope

_LIST = re.compile(r'"(nodes|jobs)"\s*:\s*\[\s*(?=\{)')
_BETWEEN = re.compile(r"[\s,]*")
_SLURMS_OWN = re.compile(r'"(?:[Ss]lurm|job_state|gres_used|gres_drained|alloc_cpus|derived_exit_code)"\s*:')


class _State(Struct):
    current: list[str] | str
    reason: str | None = None


class _Resource(Struct):
    type: str
    name: str
    count: int


class _Accounted(Struct):
    """A job as sacct and slurmdbd have it."""

    job_id: int
    state: _State
    name: str | None = None
    user: str | None = None
    account: str | None = None
    partition: str | None = None
    nodes: str | None = None
    time: dict[str, object] = {}
    array: dict[str, object] = {}
    tres: dict[str, list[_Resource]] = {}


def read_slurm_json(text: str) -> tuple[Schedule | None, list[str]]:
    if not _SLURMS_OWN.search(text):
        return None, []
    envelope, notes = _envelope(text.strip())
    notes += [
        f"Slurm answered: {str(problem)[:200]}" for problem in (envelope.errors or [])[:5] if str(problem)
    ]
    envelope.jobs = [_as_queued(record) for record in envelope.jobs or ()]
    envelope.nodes, envelope.partitions = envelope.nodes or [], envelope.partitions or []
    envelope.reservations = envelope.reservations or []
    try:
        nodes, jobs = replies.read_nodes(envelope).items, replies.read_jobs(envelope).items
        schedule = Schedule(
            nodes, jobs, replies.read_partitions(envelope), replies.read_reservations(envelope)
        )
    except GpuctlError as error:
        return Schedule(), [*notes, error.cause]
    if skipped := len(envelope.nodes) + len(envelope.jobs) - len(nodes) - len(jobs):
        notes.append(f"{counted(skipped, 'record')} of it cannot be read")
    if not (nodes or jobs):
        notes.append("it lists no node and no job: save `scontrol --json show nodes` or `squeue --json`")
    return schedule, notes


def _envelope(text: str) -> tuple[Envelope, list[str]]:
    envelope = replies.read_envelope(text.encode())
    if envelope and (envelope.nodes is not None or envelope.jobs is not None or '"meta"' in text):
        return envelope, []
    lists = {match[1]: match.end() for match in reversed(list(_LIST.finditer(text)))}
    if start := min(lists.values(), default=0):
        records, whole = list(_records(text, start)), False
    else:
        records, whole = list(_records(text, int(text.startswith("[")))), text.endswith(("}", "]"))
    jobs = [record for record in records if b'"job_id"' in bytes(record)]
    nodes = [record for record in records if b'"job_id"' not in bytes(record) and b'"gres"' in bytes(record)]
    return Envelope(nodes=nodes, jobs=jobs), [] if whole and records else ["it is cut off or damaged"]


def _records(text: str, at: int) -> Iterator[Raw]:
    """Those that are whole."""
    decoder = json.JSONDecoder(strict=False)
    with suppress(ValueError, RecursionError):
        while (gap := _BETWEEN.match(text, at)) and text.startswith("{", gap.end()):
            _, at = decoder.raw_decode(text, gap.end())
            yield Raw(text[gap.end() : at].encode())


def _as_queued(record: Raw) -> Raw:
    try:
        job = msgspec.json.decode(record, type=_Accounted)
    except (msgspec.DecodeError, RecursionError):
        return record
    resources = job.tres.get("allocated") or job.tres.get("requested") or []
    queued = {
        "job_id": job.job_id,
        "array_job_id": job.array.get("job_id"),
        "array_task_id": job.array.get("task_id"),
        "job_state": job.state.current,
        "state_reason": job.state.reason,
        "name": job.name,
        "user_name": job.user,
        "account": job.account,
        "partition": job.partition,
        "nodes": None if job.nodes == "None assigned" else job.nodes,
        "tres_alloc_str": ",".join(
            f"{one.type}/{one.name}".rstrip("/") + f"={one.count}" for one in resources
        ),
        "submit_time": job.time.get("submission"),
        "start_time": job.time.get("start"),
        "end_time": job.time.get("end"),
    }
    return Raw(msgspec.json.encode(queued))
