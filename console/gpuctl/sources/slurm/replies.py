"""Reads slurmrestd's JSON, v0.0.38 and later. Fields change type between versions, so each is a union."""

from collections.abc import Callable
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct

from gpuctl.model.errors import SourceError
from gpuctl.model.scheduling import Job, Partition, Reservation, ScheduledNode
from gpuctl.sources.slurm.ids import parse_job_id
from gpuctl.sources.slurm.records import Holding, JobRecord, NodeRecord, Parsed, hosts, names, read_each

S = TypeVar("S")
T = TypeVar("T")

_NO_VALUE = 0xFFFFFFFE


class _Wrapped(Struct):
    set: bool = False
    infinite: bool = False
    number: float = 0


_Number = int | _Wrapped | None
_Words = str | list[str] | None


class Problem(Struct):
    error: str | None = None
    description: str | None = None

    def __str__(self) -> str:
        return ": ".join(text for text in (self.description, self.error) if text and text != "No error")


class _SignalError(Struct):
    message: str | None = None


class _Signalled(Struct):
    error: _SignalError | None = None


class Envelope(Struct):
    """Records stay undecoded, so that one bad one costs no other."""

    errors: list[Problem] | None = None
    nodes: list[Raw] | None = None
    jobs: list[Raw] | None = None
    partitions: list[Raw] | None = None
    reservations: list[Raw] | None = None
    status: list[_Signalled] | None = None

    @property
    def refusals(self) -> str:
        """A cancel that failed is answered with 200 and no `errors`."""
        messages = (one.error.message for one in self.status or () if one.error and one.error.message)
        return "; ".join(dict.fromkeys(messages))


class _Node(Struct):
    name: str
    state: _Words
    state_flags: _Words = None
    reason: str | None = None
    reason_set_by_user: str | None = None
    reason_changed_at: _Number = None
    address: str | None = None
    partitions: _Words = None
    features: _Words = None
    gres: str | None = None
    gres_used: str | None = None
    boot_time: _Number = None
    version: str | None = None
    slurmd_version: str | None = None


class _StepId(Struct):
    sluid: str | None = None


class _Job(Struct):
    job_id: int
    job_state: _Words
    array_job_id: _Number = None
    array_task_id: _Number = None
    array_task_string: str | None = None
    het_job_id: _Number = None
    het_job_offset: _Number = None
    step_id: _StepId | None = None
    name: str | None = None
    user_name: str | None = None
    user_id: int | None = None
    state_reason: str | None = None
    state_description: str | None = None
    account: str | None = None
    partition: str | None = None
    nodes: str | None = None
    node_count: _Number = None
    tasks: _Number = None
    gres_detail: list[str | None] | None = None
    tres_alloc_str: str | None = None
    tres_req_str: str | None = None
    tres_per_job: str | None = None
    tres_per_node: str | None = None
    tres_per_task: str | None = None
    tres_per_socket: str | None = None
    submit_time: _Number = None
    start_time: _Number = None
    end_time: _Number = None
    time_limit: _Number = None
    requeue: bool = False
    batch_flag: bool = False
    command: str | None = None
    current_working_directory: str | None = None
    standard_output: str | None = None


class _PartitionDetail(Struct):
    state: _Words = None


class _Partition(Struct):
    name: str
    state: _Words = None
    flags: _Words = None
    partition: _PartitionDetail | None = None


class _Reservation(Struct):
    name: str
    node_list: str | None = None
    start_time: _Number = None
    end_time: _Number = None
    flags: _Words = None
    users: _Words = None


def read_envelope(body: bytes) -> Envelope | None:
    """None where the body is not slurmrestd's JSON."""
    try:
        return _decode(body, Envelope)
    except ValueError:
        return None


def read_nodes(envelope: Envelope) -> Parsed[ScheduledNode]:
    return _each(envelope.nodes, _Node, _node, "nodes")


def read_jobs(envelope: Envelope) -> Parsed[Job]:
    return _each(envelope.jobs, _Job, _job, "jobs")


def read_partitions(envelope: Envelope) -> tuple[Partition, ...]:
    return _each(envelope.partitions, _Partition, _partition, "partitions").items


def read_reservations(envelope: Envelope) -> tuple[Reservation, ...]:
    return _each(envelope.reservations, _Reservation, _reservation, "reservations").items


def _each(records: list[Raw] | None, shape: type[S], read: Callable[[S], T], noun: str) -> Parsed[T]:
    if records is None:
        raise SourceError(f"The reply holds no list of {noun}", "Check that --slurm-url is slurmrestd's.")
    return read_each(records, lambda record: read(_decode(record, shape)), noun)


def _decode(data: bytes | Raw, shape: type[S]) -> S:
    try:
        try:
            return msgspec.json.decode(data, type=shape)
        except (
            UnicodeDecodeError,
            msgspec.DecodeError,
        ):  # Slurm passes on whatever bytes a job was named with.
            return msgspec.json.decode(bytes(data).decode(errors="replace"), type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def _node(node: _Node) -> ScheduledNode:
    return NodeRecord(
        name=node.name,
        state=_words(node.state) + _words(node.state_flags),
        reason=node.reason or "",
        reason_by=node.reason_set_by_user or "",
        reason_at=_time(node.reason_changed_at),
        address=node.address or "",
        partitions=_words(node.partitions),
        features=_words(node.features),
        gres=node.gres or "",
        gres_used=node.gres_used or "",
        booted_at=_time(node.boot_time),
        version=node.version or node.slurmd_version or "",
    ).to_node()


def _job(job: _Job) -> Job:
    nodes = hosts(job.nodes or "")
    state = [word.upper() for word in _words(job.job_state)]
    # A job with no time limit is given an end a year away.
    endless = _number(job.time_limit) is None and state[:1] in (["RUNNING"], ["SUSPENDED"])
    record = JobRecord(
        number=str(job.job_id),
        id=_job_id(job),
        name=job.name or "",
        user=job.user_name or ("" if job.user_id is None else str(job.user_id)),
        state=state,
        reason=job.state_description or job.state_reason or "",
        account=job.account or "",
        partition=job.partition or "",
        nodes=nodes,
        node_count=_number(job.node_count),
        task_count=_number(job.tasks),
        tres=job.tres_alloc_str or job.tres_req_str or "",
        per_job=job.tres_per_job or "",
        per_node=job.tres_per_node or "",
        per_task=job.tres_per_task or "",
        per_socket=job.tres_per_socket or "",
        submitted_at=_time(job.submit_time),
        started_at=_time(job.start_time),
        ends_at=None if endless else _time(job.end_time),
        requeue=job.requeue,
        batch=job.batch_flag,
        command=job.command or "",
        folder=job.current_working_directory or "",
        output=job.standard_output or "",
    )
    # One entry for each node, in the list's order. With any other number, none can be placed.
    detail = [entry or "" for entry in job.gres_detail or ()]
    gres = dict(zip(nodes, detail, strict=True)) if len(detail) == len(nodes) else {}
    return record.to_job(Holding(gres, (job.step_id and job.step_id.sluid) or ""))


def _job_id(job: _Job) -> str:
    text = str(job.job_id)
    if array := _number(job.array_job_id):
        task = f"[{job.array_task_string}]" if job.array_task_string else _number(job.array_task_id)
        text = text if task is None else f"{array}_{task}"
    elif leader := _number(job.het_job_id):
        text = f"{leader}+{_number(job.het_job_offset) or 0}"
    parse_job_id(text)
    return text


def _partition(partition: _Partition) -> Partition:
    state = _words(partition.partition.state if partition.partition else partition.state)
    default = None if partition.flags is None else "DEFAULT" in map(str.upper, _words(partition.flags))
    return Partition(partition.name, up=not state or "UP" in state, default=default)


def _reservation(reservation: _Reservation) -> Reservation:
    return Reservation(
        name=reservation.name,
        nodes=hosts(reservation.node_list or ""),
        starts_at=_time(reservation.start_time),
        ends_at=_time(reservation.end_time),
        maintenance="MAINT" in _words(reservation.flags),
        users=_words(reservation.users),
    )


def _words(value: _Words) -> tuple[str, ...]:
    return names(value) if isinstance(value, str) else tuple(value or ())


def _number(value: _Number) -> int | None:
    if isinstance(value, _Wrapped):
        value = int(value.number) if value.set and not value.infinite else None
    return value if value is not None and 0 <= value < _NO_VALUE else None


def _time(value: _Number) -> float | None:
    return float(seconds) if (seconds := _number(value)) else None
