"""The machine room: which servers stand in which racks, and what the scheduler records about each."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import islice, product
from random import Random
from string import ascii_lowercase
from typing import NamedTuple

from gpuctl.demo.state.boards import A100, H100
from gpuctl.demo.state.machine import Machine, build_machine
from gpuctl.demo.state.workloads import DAY, HOUR

LOGIN = "login1"
TIME_LIMITS_S = {"train": 7 * DAY, "batch": 3 * DAY, "mig": 8 * HOUR}
"""By partition. The first is the default."""


class Reason(NamedTuple):
    text: str
    user: str
    at: float


class Reservation(NamedTuple):
    """Maintenance on a whole partition."""

    name: str
    partition: str
    starts_at: float
    ends_at: float


@dataclass(eq=False, slots=True)
class Node:
    """A machine as the scheduler sees it."""

    machine: Machine
    rack: str
    switch: str
    partition: str
    holders: dict[int, int] = field(default_factory=dict)
    """The job that holds each device that is taken."""
    free: Counter[str] = field(default_factory=Counter)
    """How many devices of each type are not taken."""
    drain: bool = False
    down: bool = False
    responding: bool = True
    reason: Reason | None = None

    @property
    def name(self) -> str:
        return self.machine.name

    @property
    def in_service(self) -> bool:
        return self.responding and not (self.drain or self.down)

    def take(self, gres: str, count: int, job: int) -> tuple[int, ...]:
        devices = enumerate(self.machine.devices)
        taken = tuple(islice((at for at, d in devices if d.gres == gres and at not in self.holders), count))
        self.holders.update(dict.fromkeys(taken, job))
        self.free[gres] -= count
        return taken

    def release(self, devices: tuple[int, ...]) -> None:
        for device in devices:
            del self.holders[device]
            self.free[self.machine.devices[device].gres] += 1


def build_site(count: int, rng: Random) -> list[Node]:
    """Three quarters H100, then a quarter A100. The last few of each kind are in MIG."""
    a100s = (count + 2) // 4
    h100s = count - a100s
    per_rack = 4 if count <= 16 else 16
    letters = 1 if count <= per_rack * len(ascii_lowercase) else 2
    racks = ["".join(name) for name in product(ascii_lowercase, repeat=letters)]
    nodes = []
    for place in range(count):
        rack, slot = divmod(place, per_rack)
        if place < h100s:
            board, partition, mig = H100, "train", place >= h100s - count // 32
        else:
            board, partition, mig = A100, "batch", place >= count - max(1, count // 32)
        machine = build_machine(f"gpu-{racks[rack]}{slot + 1:02}", board, mig, rng)
        free = Counter(device.gres for device in machine.devices)
        nodes.append(
            Node(
                machine, f"rack-{racks[rack]}", f"leaf-{racks[rack]}", "mig" if mig else partition, free=free
            )
        )
    return nodes
