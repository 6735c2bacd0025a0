"""The site's own commands on the login node."""

import re
from collections import Counter

from gpuctl.demo.remote.call import Answer, Call, failure, printed
from gpuctl.demo.state import services

_GRES = re.compile(r"gpu:([^:,]+):([0-9]{1,3})")


def gres_hook(call: Call) -> Answer:
    """`gres-hook NODE GRES` edits slurm.conf, and restarts the node's slurmd."""
    name, gres = [*call.args, "", ""][:2]
    node = call.world.controller.nodes.get(name)
    if node is None:
        return failure(f"{name} has no line of its own in /etc/slurm/slurm.conf")
    node.gres = Counter({kind: int(count) for kind, count in _GRES.findall(gres)})
    if node.machine.silent_since is not None:
        return failure(f"ssh: connect to host {name} port 22: Connection timed out", 255)
    services.stop(node.machine, services.SLURMD)
    services.start(node.machine, services.SLURMD)
    node.register(call.world.now)
    return Answer(takes_s=0.5)


def ipmitool(call: Call) -> Answer:
    match call.args:
        case ["-H", controller, "chassis", "power", "cycle" | "status" as verb]:
            node = call.world.controller.nodes.get(controller.removesuffix("-bmc"))
        case _:
            return failure("The demo knows only: ipmitool -H NODE-bmc chassis power cycle|status")
    if node is None:
        return failure(f"Address lookup for {controller} failed")
    if verb == "status":
        return printed(["Chassis Power is on"])
    call.world.reboot(node)
    return printed(["Chassis Power Control: Cycle"])
