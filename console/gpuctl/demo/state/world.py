"""The whole simulation. The same size and seed give the same cluster, second by second."""

from collections.abc import Callable
from functools import partial
from heapq import heappop, heappush
from itertools import count
from random import Random
from typing import NamedTuple
from uuid import UUID

from gpuctl.demo.state import power
from gpuctl.demo.state.controller import Controller
from gpuctl.demo.state.faults import Fault, Respite
from gpuctl.demo.state.job import Job
from gpuctl.demo.state.scenarios import BAD_NIGHT, Scenario
from gpuctl.demo.state.sensors import Sensors
from gpuctl.demo.state.site import Node, Reason, Reservation, build_site
from gpuctl.demo.state.workloads import HOUR, MINUTE, Work

_WORKLOADS_ARE_FOR = 128
_CYCLE_S = 3
BOOT_S = 5
_COLLEAGUES_DRAIN = Reason("PSU 2 failed, spare arrives tomorrow (INC-2291)", "priya", -5.3 * HOUR)


class Incident(NamedTuple):
    fault: Fault
    node: Node
    gpu: int
    job: Job | None


class World:
    """Its times are seconds since it began, which was at `epoch` on the wall clock."""

    def __init__(self, size: int, seed: int, epoch: float, scenario: Scenario = BAD_NIGHT) -> None:
        self.epoch = epoch
        self.now = 0.0
        self._ticks = 0
        self._rng = Random(seed)
        nodes = build_site(size, scenario.wide_racks, self._rng)
        self.places = {node.name: place for place, node in enumerate(nodes)}
        self.sensors = Sensors([node.machine for node in nodes], self._rng.getrandbits(64))

        starts_at = 36 * HOUR - epoch % HOUR
        self.controller = Controller(nodes, self._rng)
        if batch := frozenset(self.controller.partitions.get("batch", ())):
            self.controller.reserve(Reservation("firmware-update", batch, starts_at, starts_at + 4 * HOUR))
        training = self.controller.partitions["train"]
        if scenario.untidy and len(training) > 2:
            self.controller.drain(training[len(training) * 6 // 7], _COLLEAGUES_DRAIN)
        self._fill_queue(scenario.workloads, size / _WORKLOADS_ARE_FOR)

        self.incidents = self._choose_victims(scenario.faults)
        self._due: list[tuple[float, int, Callable[[], None]]] = []
        self._order = count()
        for incident in self.incidents:
            self._plan(incident.fault.at, partial(self._strike, incident, incident.fault.at))
        self._happen()
        self.controller.cycle(0)

    def advance(self, now: float) -> None:
        """Time passes in whole seconds, so that nothing depends on when anyone looks."""
        while self._ticks + 1 <= now:
            self._ticks += 1
            self._happen()
            if self._ticks % _CYCLE_S == 0:
                self.controller.cycle(self._ticks)
                for node in self.controller.nodes.values():
                    self.reboot_if_asked(node)
        self.now = max(self.now, now)

    def reboot(self, node: Node) -> None:
        """It goes down at the next second, so that whoever gave the order has an answer."""
        self._plan(self._ticks + 1, partial(self._power_off, node))

    def reboot_if_asked(self, node: Node) -> None:
        """Slurm waits until the node is idle, and gives the order through its slurmd."""
        if node.reboot == "REBOOT_REQUESTED" and not node.holders:
            node.reboot, node.down = "REBOOT_ISSUED", True
            why = f"{node.reason.text} : reboot issued" if node.reason else "reboot issued"
            node.reason = (node.reason or Reason("", "slurm", self._ticks))._replace(text=why)
            if node.machine.silent_since is None and "slurmd" in node.machine.services:
                self.reboot(node)

    def struck_by(self, incident: Incident) -> list[Node]:
        if incident.fault.scope == "rack":
            return [node for node in self.controller.nodes.values() if node.rack == incident.node.rack]
        return (
            list(incident.job.devices) if incident.job and incident.fault.scope == "job" else [incident.node]
        )

    def _power_off(self, node: Node) -> None:
        power.switch_off(node.machine, self._ticks)
        self.controller.notice(node, self._ticks)
        self._plan(self._ticks + BOOT_S, partial(self._power_on, node, self._ticks))

    def _power_on(self, node: Node, off_since: float) -> None:
        # If it has been silent since another time, its power was cut again meanwhile.
        if node.machine.silent_since == off_since and not node.machine.cut_off:
            self._boot(node, self._ticks)

    def _boot(self, node: Node, at: float) -> None:
        power.switch_on(node.machine, at, str(UUID(int=self._rng.getrandbits(128), version=4)))
        self.controller.fail_jobs(node, at)
        node.register(at)

    def _strike(self, incident: Incident, at: float) -> None:
        fault, gpu = incident.fault, incident.gpu
        for node in self.struck_by(incident):
            if fault.comes_with == "reboot":
                power.switch_off(node.machine, at)
                self._boot(node, at)
            if fault.strike:
                fault.strike(node.machine, gpu, at)
            if fault.comes_with == "cancel":
                self.controller.start_over(node, at)
            node.machine.revision += 1
            self.controller.notice(node, at)
        if respite := fault.respite:
            self._plan(at + respite.after_s, partial(self._relent, incident, respite, at + respite.after_s))
            self._plan(at + respite.every_s, partial(self._strike, incident, at + respite.every_s))

    def _relent(self, incident: Incident, respite: Respite, at: float) -> None:
        respite.mend(incident.node.machine, incident.gpu, at)
        self.controller.notice(incident.node, at)

    def _plan(self, at: float, event: Callable[[], None]) -> None:
        heappush(self._due, (at, next(self._order), event))

    def _happen(self) -> None:
        while self._due and self._due[0][0] <= self._ticks:
            heappop(self._due)[2]()

    def _fill_queue(self, workloads: list[Work], scale: float) -> None:
        rng, controller = self._rng, self.controller
        works = [
            (work, 1000 * (len(workloads) - place))
            for place, usual in enumerate(workloads)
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
            job.held = "JobHeldUser" if work.waits_for == "owner" else None
            if work.waits_for == "evening":
                job.eligible_at = 7 * HOUR - self.epoch % HOUR
        controller.schedule(0)

    def _has_room_for(self, work: Work) -> bool:
        """Slurm refuses a job that its partition could never run."""
        fits = len(self.controller.partitions.get(work.partition, ())) >= work.nodes
        return fits and (work.partner is None or self._has_room_for(work.partner))

    def _choose_victims(self, faults: tuple[Fault, ...]) -> list[Incident]:
        running = [job for job in self.controller.jobs.values() if job.state == "RUNNING"]
        incidents: list[Incident] = []
        for fault in faults:
            if len(self.places) < fault.least_nodes:
                continue
            if not fault.under:
                idle = [
                    node
                    for node in self.controller.partitions["train"]
                    if node.in_service and not node.holders
                ]
                incidents += [Incident(fault, node, 0, None) for node in idle[-2:-1]]
                continue
            struck = {incident.node for incident in incidents}
            jobs = (job for name in fault.under for job in running if job.work.name == name)
            # The first job that has been spared so far, or failing that the first of all.
            job = min(jobs, key=lambda job: not struck.isdisjoint(job.devices), default=None)
            if job is None:
                continue
            node = self._rng.choice(list(job.devices))
            taken = {incident.gpu for incident in incidents if incident.node is node}
            gpus = [gpu for d in job.devices[node] if (gpu := node.machine.devices[d].gpu) not in taken]
            if gpus and not (fault.scope == "node" and node in struck):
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
