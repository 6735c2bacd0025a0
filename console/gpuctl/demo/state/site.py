"""The machine room: which servers stand in which racks, and what the scheduler records about each."""

import math
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice, product
from random import Random
from string import ascii_lowercase
from typing import Literal, NamedTuple

from gpuctl.demo.state.assembly import build_machine
from gpuctl.demo.state.boards import A100, H100
from gpuctl.demo.state.machine import Machine
from gpuctl.demo.state.workloads import DAY, HOUR

LOGIN = "login1"
GRES_HOOK = "gres-hook"
TIME_LIMITS_S = {"train": 7 * DAY, "batch": 3 * DAY, "mig": 8 * HOUR}
"""By partition. The first is the default."""


class Reason(NamedTuple):
    text: str
    user: str
    at: float


class Reservation(NamedTuple):
    """For maintenance."""

    name: str
    nodes: "frozenset[Node]"
    starts_at: float
    ends_at: float
    users: str = "root"


@dataclass(eq=False, slots=True)
class Node:
    """A machine as the scheduler sees it."""

    machine: Machine
    rack: str
    switch: str
    partition: str
    gres: Counter[str]
    """Its devices according to slurm.conf."""
    holders: dict[int, int] = field(default_factory=dict)
    """The job that holds each device that is taken."""
    free: Counter[str] = field(default_factory=Counter)
    """How many devices of each type are not taken."""
    drain: bool = False
    down: bool = False
    invalid: bool = False
    """It registered with fewer devices than slurm.conf gives it."""
    responding: bool = True
    heard_at: float = 0
    reboot: Literal["REBOOT_REQUESTED", "REBOOT_ISSUED"] | None = None
    reserved_from: float = math.inf
    reason: Reason | None = None

    @property
    def name(self) -> str:
        return self.machine.name

    @property
    def in_service(self) -> bool:
        return self.responding and not (self.drain or self.down or self.reboot)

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

    def register(self, now: float) -> None:
        """slurmd has started, and counts its devices. Under ReturnToService=2 it is down no longer."""
        present = self.machine.present_devices()
        found = Counter(device.gres for device in present)
        self.responding, self.heard_at, self.invalid = True, now, bool(self.gres - found)
        if self.reboot == "REBOOT_ISSUED":
            self.reboot = None
        self.down = False
        if self.invalid:
            counts = f"({(found & self.gres).total()} < {self.gres.total()})"
            why = Reason(f"gres/gpu count reported lower than configured {counts}", "slurm", now)
            self.drain, self.reason = True, self.reason if self.drain else why
        elif not self.drain:
            self.reason = None
        if found == self.gres and present != self.machine.devices and not self.holders:
            self.machine.devices, self.free = present, found
            self.machine.revision += 1


def build_site(count: int, wide_racks: bool, rng: Random) -> list[Node]:
    """Three quarters H100, then a quarter A100. The last few of each kind are in MIG."""
    a100s = (count + 2) // 4
    h100s = count - a100s
    per_rack = 4 if count <= 16 else 32 if wide_racks and count >= 128 else 16
    letters = 1 if count <= per_rack * len(ascii_lowercase) else 2
    racks = ["".join(name) for name in product(ascii_lowercase, repeat=letters)]
    nodes = []
    for place in range(count):
        rack, slot = divmod(place, per_rack)
        if place < h100s:
            board, partition, mig = H100, "train", place >= h100s - count // 32
        else:
            board, partition, mig = A100, "batch", place >= count - max(1, count // 32)
        machine = build_machine(f"gpu-{racks[rack]}{slot + 1:02}", place, board, mig, rng)
        gres, name = Counter(device.gres for device in machine.devices), racks[rack]
        partition = "mig" if mig else partition
        nodes.append(Node(machine, f"rack-{name}", f"leaf-{name}", partition, gres, free=gres.copy()))
    return nodes
