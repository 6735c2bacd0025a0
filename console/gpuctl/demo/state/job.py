"""One record in the scheduler's queue, and the processes that it runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Literal

from gpuctl.demo.state.machine import SPIN_POWER, Crash, Load, Machine, Task
from gpuctl.demo.state.site import Node
from gpuctl.demo.state.workloads import Work

JobState = Literal["PENDING", "RUNNING", "COMPLETED", "FAILED", "NODE_FAIL", "CANCELLED"]

_FIRST_CHECKPOINT_S = 80  # Any sooner, and one would be taken for the work of a fault.


@dataclass(eq=False, slots=True)
class Job:
    id: int
    work: Work
    user: str
    gres: str
    priority: int
    submitted_at: float
    state: JobState = "PENDING"
    reason: str = "None"
    held: Literal["JobHeldUser", "JobHeldAdmin"] | None = None
    restarts: int = 0
    eligible_at: float = 0
    after: "Job | None" = None
    nodelist: tuple[Node, ...] = ()
    """Where it must run, inside a reservation of its own."""
    array_id: int | None = None
    array_tasks: Sequence[int] = ()
    """One task, or in the array's own pending record all that have yet to start."""
    components: "tuple[Job, ...]" = ()
    """All the parts of a heterogeneous job, this one included."""
    started_at: float | None = None
    ends_at: float | None = None
    """When its work will be done, or when it ended."""
    stalled_at: float | None = None
    missing_ranks: frozenset[int] = frozenset()
    """Those for which the others wait."""
    devices: dict[Node, tuple[int, ...]] = field(default_factory=dict)
    load: Load = field(default_factory=Load)
    """What each rank does while all is well."""
    paces: list[tuple[float, float]] = field(default_factory=list)
    """Since when it has gone at which share of its usual pace."""

    @property
    def gpus(self) -> int:
        return self.work.nodes * self.work.gpus

    @property
    def has_processes(self) -> bool:
        return any(self._task(*place) for place in self._places())

    @property
    def crashes(self) -> list[Crash]:
        """Of this run, the first first."""
        found = (
            crash for node in self.devices for crash in node.machine.crashes if crash.task.job == self.id
        )
        return sorted((one for one in found if one.at >= (self.started_at or 0)), key=lambda one: one.at)

    def launch(self, at: float, rng: Random) -> None:
        """Start a rank on each of its devices. If one cannot start, the launcher ends them all."""
        usual = self.work.load
        self.load = usual._replace(
            power=usual.power * rng.uniform(0.96, 1.03),
            memory=usual.memory * rng.uniform(0.3 if self.gpus == 1 and usual.memory < 0.8 else 0.95, 1.03),
            nvlink=usual.nvlink * (self.work.gpus > 1),
            fabric=usual.fabric * (self.work.nodes > 1),
            offset_s=_offset_s(usual, rng),
            since=at,
        )
        self.paces = [(at, 1)]
        size = self.gpus if self.gpus > 1 and usual.util else None
        errors = [machine.obstacle(device) for machine, device in self._places()]
        doomed = any(errors)
        for rank, (machine, device) in enumerate(self._places()):
            held = machine.devices[device]
            if held.mig and held.mig not in machine.gpus[held.gpu].mig:
                continue
            pid, command = machine.new_pid(), self.work.command
            task = Task(pid, self.user, command, self.id, rank if size else None, size, self.load)
            if error := errors[rank]:
                machine.crashes.append(Crash(at, task, error))
            elif not doomed:
                machine.run(device, task)
        self.feel_hardware(at)

    def feel_hardware(self, now: float) -> None:
        """Ranks move in step: one that is gone stops them all, and one that is slow slows them all."""
        places, load, pace = self._places(), self.load, 0.0
        self.missing_ranks = frozenset(
            rank for rank, (machine, device) in enumerate(places) if not machine.is_running(device)
        )
        if self.missing_ranks:
            self.stalled_at = now if self.stalled_at is None else self.stalled_at
            # NCCL spins while it waits, which counts as utilisation and draws little power.
            load = Load(util=1 if load.util else 0, power=SPIN_POWER, memory=load.memory, since=load.since)
        elif (pace := min(machine.pace_of(device, load) for machine, device in places)) < 1:
            load = load._replace(
                power=load.power * pace,
                nvlink=load.nvlink * pace,
                fabric=load.fabric * pace,
                step_s=load.step_s / pace,
            )
        if pace != self.paces[-1][1]:
            self.paces.append((now, pace))
        for machine, device in places:
            if (task := self._task(machine, device)) and not task.stuck and task.load != load:
                machine.run(device, task._replace(load=load))

    def kill(self) -> None:
        for machine, device in self._places():
            if (task := self._task(machine, device)) and not task.escaped:
                machine.kill(device)

    def _task(self, machine: Machine, device: int) -> Task | None:
        task = machine.tasks.get(device)
        return task if task and task.job == self.id else None

    def _places(self) -> list[tuple[Machine, int]]:
        return [(node.machine, device) for node, devices in self.devices.items() for device in devices]


def _offset_s(load: Load, rng: Random) -> float:
    """Where in its rhythm a job is when the demo begins."""
    slack_s = load.pause_every_s - load.pause_s - _FIRST_CHECKPOINT_S
    return load.pause_s + rng.uniform(0, slack_s if slack_s > 0 else 1000)
