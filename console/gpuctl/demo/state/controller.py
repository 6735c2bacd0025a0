"""The scheduler: it starts and ends jobs, and keeps each node's state as slurmctld would."""

import math
from bisect import insort
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from gpuctl.demo.state.job import Job, JobState
from gpuctl.demo.state.placement import Placement
from gpuctl.demo.state.site import Node, Reason, Reservation
from gpuctl.demo.state.workloads import TEAMS, Work

WATCHDOG_S = 600  # PyTorch gives up on a collective after this long.
NOT_RESPONDING_S = 100
SLURMD_TIMEOUT_S = 300
REQUEUE_DELAY_S = 8  # It is two minutes where a site has not shortened its credentials' life.
MIN_JOB_AGE_S = 300  # How long a job that has ended is still listed.

_ACCOUNTED_JOBS = 10_000
_START_UP_S = 20  # A job that cannot use its GPUs takes this long to find out.
_UNAVAILABLE = "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions"


class Controller:
    def __init__(self, nodes: Sequence[Node], rng: Random) -> None:
        self.nodes = {node.name: node for node in nodes}
        self.partitions: dict[str, list[Node]] = {}
        for node in nodes:
            self.partitions.setdefault(node.partition, []).append(node)
        self.reservations: dict[str, Reservation] = {}
        self.jobs: dict[int, Job] = {}
        self.forgotten: deque[Job] = deque(maxlen=_ACCOUNTED_JOBS)
        """Those that only accounting still knows."""
        self.planned: set[str] = set()
        self._scattered = {name: rng.sample(nodes, len(nodes)) for name, nodes in self.partitions.items()}
        self._queue: list[Job] = []
        self._running_tasks: Counter[int | None] = Counter()
        self._last_id = 4210
        self._rng = rng

    def submit(self, work: Work, priority: int, at: float, user: str | None = None) -> Job:
        user = user or self._rng.choice(TEAMS[work.team])
        parts = tuple(self._record(part, user, priority, at) for part in (work, work.partner) if part)
        job = parts[0]
        if work.partner:
            for part in parts:
                part.components = parts
        if work.array:
            job.array_id, job.array_tasks = job.id, range(work.array[0])
        self._enqueue(job)
        return job

    def cancel(self, job: Job, now: float) -> None:
        if job.state == "RUNNING":
            self._vacate(job, now)
        job.state, job.ends_at = "CANCELLED", now
        self._queue = [queued for queued in self._queue if queued is not job]

    def requeue(self, job: Job, now: float) -> None:
        for part in job.components or (job,):
            if part.state == "RUNNING":
                self._vacate(part, now)
            part.state, part.reason, part.restarts, part.devices = (
                "PENDING",
                "BeginTime",
                part.restarts + 1,
                {},
            )
            part.started_at = part.ends_at = part.stalled_at = None
            part.submitted_at, part.eligible_at = now, now + REQUEUE_DELAY_S
        self._enqueue((job.components or (job,))[0])

    def set_apart(self, array: Job, tasks: Sequence[int]) -> Job:
        """A record of their own for some of an array's waiting tasks."""
        job = self._split(array, tasks)
        if job is not array:
            self._enqueue(job)
        return job

    def reserve(self, window: Reservation) -> None:
        self.reservations[window.name] = window
        for node in window.nodes:
            node.reserved_from = min(node.reserved_from, window.starts_at)

    def unreserve(self, name: str) -> None:
        for node in self.reservations.pop(name).nodes:
            node.reserved_from = math.inf
        for window in list(self.reservations.values()):
            self.reserve(window)

    def fail_jobs(self, node: Node, now: float) -> None:
        for job in self.jobs_on(node):
            self._end(job, "NODE_FAIL", "NodeDown", now)

    def start_over(self, node: Node, now: float) -> None:
        """Its jobs' owners cancel them, and submit them again."""
        for job in self.jobs_on(node):
            self._end(job, "CANCELLED", "None", now)

    def drain(self, node: Node, reason: Reason) -> None:
        node.drain, node.reason = True, reason

    def undrain(self, node: Node) -> None:
        """A node that is down stays down, with its reason."""
        node.drain = False
        if not node.down:
            node.reason = None

    def resume(self, node: Node) -> bool:
        """Whether the node was in a state to be resumed."""
        if not (node.drain or node.down):
            return False
        node.drain, node.down, node.reason = False, False, None
        return True

    def notice(self, node: Node, now: float) -> None:
        """Let the node's jobs feel a change in its hardware."""
        for job in self.jobs_on(node):
            job.feel_hardware(now)

    def jobs_on(self, node: Node) -> list[Job]:
        return [self.jobs[job] for job in dict.fromkeys(node.holders.values())]

    def cycle(self, now: float) -> None:
        for node in self.nodes.values():
            self._ping(node, now)
        for window in [window for window in self.reservations.values() if now >= window.ends_at]:
            self.unreserve(window.name)
        for job in list(self.jobs.values()):
            if job.ends_at is None:
                continue
            if job.state != "RUNNING":
                if now - job.ends_at > MIN_JOB_AGE_S:
                    self.forgotten.append(self.jobs.pop(job.id))
            elif job.stalled_at is not None:
                gave_up = not job.has_processes and now - (job.started_at or 0) >= _START_UP_S
                if gave_up or now - job.stalled_at >= WATCHDOG_S:
                    self._end(job, "FAILED", "NonZeroExitCode", now)
            elif now >= job.ends_at:
                self._end(job, "COMPLETED", "None", now)
        self.schedule(now)

    def schedule(self, now: float, *, backdate: bool = False) -> None:
        """With `backdate`, whatever fits is taken to have been running since before the demo began."""
        placement = Placement(self.partitions, self._scattered, now)
        for job in self._queue:
            while job.state == "PENDING":
                parts = job.components or (job,)
                reason = self._obstacle(job, now)
                found = [] if reason else [nodes for part in parts if (nodes := placement.find(part))]
                if len(found) < len(parts):
                    for part in parts:
                        part.reason = reason or self._shortage(job, placement)
                    returning = job.restarts and job.reason in ("BeginTime", _UNAVAILABLE)
                    if (job.reason == "Resources" or returning) and not backdate:
                        placement.planned.add(job.work.partition)
                    break
                self._start(job, found, now, backdate)
        self._queue = [job for job in self._queue if job.state == "PENDING"]
        self.planned = placement.planned

    def _record(self, work: Work, user: str, priority: int, at: float) -> Job:
        gres = work.gres or self.partitions[work.partition][0].machine.board.gres
        job = Job(self._new_id(), work, user, gres, priority, at, eligible_at=at)
        self.jobs[job.id] = job
        return job

    def _enqueue(self, job: Job) -> None:
        insort(self._queue, job, key=lambda queued: -queued.priority)

    def _new_id(self) -> int:
        self._last_id += 1
        return self._last_id

    def _obstacle(self, job: Job, now: float) -> str | None:
        if job.held:
            return job.held
        if job.after and job.after.state in ("PENDING", "RUNNING"):
            return "Dependency"
        if job.eligible_at > now:
            return "BeginTime"
        if job.work.array and self._running_tasks[job.array_id] >= job.work.array[1]:
            return "JobArrayTaskLimit"
        for part in () if job.nodelist else job.components or (job,):
            if all(
                now + part.work.limit_s > node.reserved_from for node in self.partitions[part.work.partition]
            ):
                return "ReqNodeNotAvail, Reserved for maintenance"
        return None

    def _shortage(self, job: Job, placement: Placement) -> str:
        if job.work.partition in placement.planned:
            return "Priority"
        in_service = sum(node.in_service for node in self.partitions[job.work.partition])
        return "Resources" if in_service >= job.work.nodes else _UNAVAILABLE

    def _start(self, job: Job, found: list[list[Node]], now: float, backdate: bool) -> None:
        runs_s = min(job.work.runs_s * self._rng.uniform(0.7, 1.3), job.work.limit_s)
        at = now
        if job.work.array:
            self._running_tasks[job.array_id] += 1
            job = self._split(job, job.array_tasks[:1])
            at -= backdate * runs_s * self._rng.random()
        elif backdate:
            at = job.submitted_at + 1
        for part, nodes in zip(job.components or (job,), found, strict=True):
            part.state, part.reason, part.started_at, part.ends_at = "RUNNING", "None", at, at + runs_s
            part.devices = {node: node.take(part.gres, part.work.gpus, part.id) for node in nodes}
            part.launch(at, self._rng)

    def _split(self, array: Job, tasks: Sequence[int]) -> Job:
        """Tasks get a record and a number of their own, but the last take over the array's."""
        if len(array.array_tasks) == len(tasks):
            return array
        job = replace(array, id=self._new_id(), array_tasks=tasks)
        array.array_tasks = sorted(set(array.array_tasks).difference(tasks))
        self.jobs[job.id] = job
        return job

    def _vacate(self, job: Job, now: float) -> None:
        if job.work.array:
            self._running_tasks[job.array_id] -= 1
        job.kill()
        for node, devices in job.devices.items():
            node.release(devices)
            # The site's epilog counts the GPUs.
            if not node.drain and any(gpu.status == "lost" for gpu in node.machine.gpus):
                self.drain(node, Reason("Epilog error", "slurm", now))

    def _end(self, job: Job, state: JobState, reason: str, now: float) -> None:
        job.state, job.reason, job.ends_at = state, reason, now
        self._vacate(job, now)
        if not job.nodelist and job.array_id in (None, job.id) and job is (job.components or (job,))[0]:
            # Owners always have more of the same to run. In a chain, the new job goes last.
            successor = next((queued for queued in self._queue if queued.after is job), None)
            self.submit(job.work, job.priority, now, job.user).after = successor

    def _ping(self, node: Node, now: float) -> None:
        if node.machine.silent_since is None and "slurmd" in node.machine.services:
            node.heard_at = now
        node.heard_at = min(node.heard_at, node.machine.silent_since or now)
        node.responding = now - node.heard_at < NOT_RESPONDING_S
        if now - node.heard_at >= SLURMD_TIMEOUT_S and not node.down:
            node.down = True
            node.reason = node.reason or Reason("Not responding", "slurm", now)
            self.fail_jobs(node, now)
