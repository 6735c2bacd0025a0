"""What a simulated command is given, and what it answers."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from gpuctl.demo.state.machine import Machine
from gpuctl.demo.state.site import Node
from gpuctl.demo.state.world import World


class Call(NamedTuple):
    world: World
    host: str
    user: str
    args: list[str]
    env: Mapping[str, str]
    stdin: str = ""
    root: bool = False

    @property
    def node(self) -> Node:
        return self.world.controller.nodes[self.host]

    @property
    def machine(self) -> Machine:
        return self.node.machine


class Answer(NamedTuple):
    stdout: str = ""
    stderr: str = ""
    status: int = 0
    takes_s: float = 0
    """How long the answer is kept back."""
    together: str | None = None
    """Both streams through one pipe, where that is not one after the other."""


def printed(lines: Iterable[object], status: int = 0) -> Answer:
    return Answer("".join(f"{line}\n" for line in lines), status=status)


def failure(message: str, status: int = 1) -> Answer:
    return Answer(stderr=f"{message}\n", status=status)
