"""What a simulated command is given, and what it answers."""

from collections.abc import Mapping
from typing import NamedTuple

from gpuctl.demo.state.world import World


class Call(NamedTuple):
    world: World
    host: str
    user: str
    args: list[str]
    env: Mapping[str, str]


class Answer(NamedTuple):
    stdout: str = ""
    stderr: str = ""
    status: int = 0


def failure(message: str, status: int = 1) -> Answer:
    return Answer(stderr=f"{message}\n", status=status)
