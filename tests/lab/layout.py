"""The lab's machines and people."""

from typing import NamedTuple


class NodeSpec(NamedTuple):
    name: str
    switch: str
    gres_type: str = "h100"
    gres_count: int = 8
    mig: bool = False


NODES = (
    NodeSpec("gpu-a01", "leaf1"),
    NodeSpec("gpu-a02", "leaf1"),
    NodeSpec("gpu-a03", "leaf2"),
    NodeSpec("gpu-a04", "leaf2"),
    NodeSpec("gpu-b01", "leaf3"),
    NodeSpec("gpu-m01", "leaf3", "1g.10gb", 7, mig=True),
)
CONSOLE, JUMP, LOGIN, CONTROLLER = "console", "jump", "login", "controller"
SSH_HOSTS = (JUMP, LOGIN, *(node.name for node in NODES))
HOSTS = (CONSOLE, CONTROLLER, *SSH_HOSTS)

ENGINEERS = ("erin", "eli")
ONCALL_GROUP = "gpu-oncall"
OWNERS = ("ada", "bob")
SERVICE_USERS = ("slurm", "slurmrestd")
