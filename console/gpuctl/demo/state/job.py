"""One record in the scheduler's queue, and the processes that it runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Literal

from gpuctl.demo.state.machine import Load, Machine, Task
from gpuctl.demo.state.site import Node
from gpuctl.demo.state.workloads import Work

JobState = Literal["PENDING", "RUNNING", "COMPLETED", "FAILED", "NODE_FAIL", "CANCELLED"]

_STRAGGLER_PACE = 0.6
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
    devices: dict[Node, tuple[int, ...]] = field(default_factory=dict)
    load: Load = field(default_factory=Load)
    """What each rank does while all is well."""

    @property
    def gpus(self) -> int:
        return self.work.nodes * self.work.gpus

    @property
    def has_processes(self) -> bool:
        return any(device in machine.tasks for machine, device in self._places())

    def launch(self, at: float, rng: Random) -> None:
        """Start one rank on each device that it holds."""
        usual = self.work.load
        self.load = usual._replace(
            power=usual.power * rng.uniform(0.96, 1.03),
            memory=usual.memory * rng.uniform(0.3 if self.gpus == 1 and usual.memory < 0.8 else 0.95, 1.03),
            nvlink=usual.nvlink * (self.work.gpus > 1),
            fabric=usual.fabric * (self.work.nodes > 1),
            offset_s=_offset_s(usual, rng),
            since=at,
        )
        size = self.gpus if self.gpus > 1 and usual.util else None
        for rank, (machine, device) in enumerate(self._places()):
            held = machine.devices[device]
            if held.mig and held.mig not in machine.gpus[held.gpu].mig:
                continue
            pid, command = machine.new_pid(), self.work.command
            machine.run(
                device, Task(pid, self.user, command, self.id, rank if size else None, size, self.load)
            )
        self.feel_hardware(at)

    def feel_hardware(self, now: float) -> None:
        """Ranks move in step: one that is gone stops them all, and one that is slow slows them all."""
        places, load = self._places(), self.load
        if not all(machine.is_running(device) for machine, device in places):
            self.stalled_at = now if self.stalled_at is None else self.stalled_at
            # NCCL spins while it waits, which counts as utilisation and draws little power.
            load = Load(util=1 if load.util else 0, power=0.03, memory=load.memory, since=load.since)
        elif any(machine.holds_back(device, load) for machine, device in places):
            load = load._replace(
                power=load.power * _STRAGGLER_PACE,
                nvlink=load.nvlink * _STRAGGLER_PACE,
                fabric=load.fabric * _STRAGGLER_PACE,
                step_s=load.step_s / _STRAGGLER_PACE,
            )
        for machine, device in places:
            if (task := machine.tasks.get(device)) and task.load != load:
                machine.run(device, task._replace(load=load))

    def _places(self) -> list[tuple[Machine, int]]:
        return [(node.machine, device) for node, devices in self.devices.items() for device in devices]


def _offset_s(load: Load, rng: Random) -> float:
    """Where in its rhythm a job is when the demo begins."""
    slack_s = load.pause_every_s - load.pause_s - _FIRST_CHECKPOINT_S
    return load.pause_s + rng.uniform(0, slack_s if slack_s > 0 else 1000)
