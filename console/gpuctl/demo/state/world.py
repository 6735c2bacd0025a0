"""The whole simulation. The same size and seed give the same cluster, second by second."""

from collections import deque
from random import Random
from typing import NamedTuple

from gpuctl.demo.state.controller import Controller
from gpuctl.demo.state.faults import FAULTS, Fault
from gpuctl.demo.state.job import Job
from gpuctl.demo.state.sensors import Sensors
from gpuctl.demo.state.site import Node, Reason, Reservation, build_site
from gpuctl.demo.state.workloads import HOUR, MINUTE, WORKLOADS, Work

_WORKLOADS_ARE_FOR = 128
_CYCLE_S = 3
_COLLEAGUES_DRAIN = Reason("PSU 2 failed, spare arrives tomorrow (INC-2291)", "priya", -5.3 * HOUR)


class Incident(NamedTuple):
    fault: Fault
    node: Node
    gpu: int
    job: Job


class World:
    """Its times are seconds since it began, which was at `epoch` on the wall clock."""

    def __init__(self, size: int, seed: int, epoch: float) -> None:
        self.epoch = epoch
        self.now = 0.0
        self._ticks = 0
        self._rng = Random(seed)
        nodes = build_site(size, self._rng)
        self.places = {node.name: place for place, node in enumerate(nodes)}
        self.sensors = Sensors([node.machine for node in nodes], self._rng.getrandbits(64))

        starts_at = 36 * HOUR - epoch % HOUR
        window = Reservation("firmware-update", "batch", starts_at, starts_at + 4 * HOUR)
        self.controller = Controller(nodes, window, self._rng)
        training = self.controller.partitions["train"]
        if len(training) > 2:
            self.controller.drain(training[len(training) * 6 // 7], _COLLEAGUES_DRAIN)
        self._fill_queue(size / _WORKLOADS_ARE_FOR)

        self.incidents = self._choose_victims()
        self._due = deque(self.incidents)
        self._strike()

    def advance(self, now: float) -> None:
        """Time passes in whole seconds, so that nothing depends on when anyone looks."""
        while self._ticks + 1 <= now:
            self._ticks += 1
            self._strike()
            if self._ticks % _CYCLE_S == 0:
                self.controller.cycle(self._ticks)
        self.now = max(self.now, now)

    def _strike(self) -> None:
        while self._due and self._due[0].fault.at <= self._ticks:
            fault, node, gpu, _ = self._due.popleft()
            fault.strike(node.machine, gpu, fault.at)
            self.controller.notice(node, fault.at)

    def _fill_queue(self, scale: float) -> None:
        rng, controller = self._rng, self.controller
        works = [
            (work, 1000 * (len(WORKLOADS) - place))
            for place, usual in enumerate(WORKLOADS)
            for work in _scaled(usual, scale)
            if self._has_room_for(work)
        ]
        # Submitted oldest first, so that job numbers rise with time.
        running = [(-_age_s(work, rng), work, priority) for work, priority in works if not work.waits_for]
        jobs = [
            controller.submit(work, priority, at)
            for at, work, priority in sorted(running, key=lambda row: row[0])
        ]
        controller.schedule(0, backdate=True)
        waiting = [(work, priority) for work, priority in works if work.waits_for]
        for place, (work, priority) in enumerate(waiting):
            at = -50 * MINUTE * (1 - place / len(waiting))
            if work.waits_for == "its_first_leg":
                first = next(job for job in jobs if job.work.name == work.name)
                controller.submit(first.work, first.priority, at, first.user).after = first
                continue
            job = controller.submit(work, priority, at)
            job.held = work.waits_for == "owner"
            if work.waits_for == "evening":
                job.eligible_at = 7 * HOUR - self.epoch % HOUR
        controller.schedule(0)

    def _has_room_for(self, work: Work) -> bool:
        """Slurm refuses a job that its partition could never run."""
        fits = len(self.controller.partitions.get(work.partition, ())) >= work.nodes
        return fits and (work.partner is None or self._has_room_for(work.partner))

    def _choose_victims(self) -> list[Incident]:
        running = [job for job in self.controller.jobs.values() if job.state == "RUNNING"]
        incidents: list[Incident] = []
        for fault in FAULTS:
            struck = {incident.node for incident in incidents}
            jobs = (job for name in fault.under for job in running if job.work.name == name)
            # The first job that has been spared so far, or failing that the first of all.
            job = min(jobs, key=lambda job: not struck.isdisjoint(job.devices), default=None)
            if job is None:
                continue
            node = self._rng.choice(list(job.devices))
            taken = {incident.gpu for incident in incidents if incident.node is node}
            gpus = [gpu for d in job.devices[node] if (gpu := node.machine.devices[d].gpu) not in taken]
            if gpus and not (fault.whole_node and node in struck):
                incidents.append(Incident(fault, node, self._rng.choice(gpus), job))
        return incidents


def _scaled(work: Work, scale: float) -> list[Work]:
    if work.nodes > 2:
        return [work._replace(nodes=max(1, round(work.nodes * scale)))]
    if work.array and scale < 1:
        work = work._replace(array=(work.array[0], max(1, round(work.array[1] * scale))))
    return [work] * max(1, round(work.copies * scale))


def _age_s(work: Work, rng: Random) -> float:
    """How long ago a job that runs at the start was submitted. Every job runs at least 0.7 of `runs_s`."""
    if work.array:
        return work.runs_s * rng.uniform(2, 4)
    return work.runs_s * (rng.uniform(0.15, 0.55) if work.runs_s > HOUR else rng.uniform(0.02, 0.7))
