"""A node's services, its kernel log, its ports, and what it says of itself."""

import time

from gpuctl.demo.remote.call import Answer, Call, failure, printed
from gpuctl.demo.state import services
from gpuctl.demo.state.boards import GPUS_PER_NODE
from gpuctl.demo.state.services import SERVICES, SLURMD
from gpuctl.model.readings import HOST

_DENIED = "Interactive authentication required."


def systemctl(call: Call) -> Answer:
    verb, *names = [arg.removesuffix(".service") for arg in call.args if not arg.startswith("-")] or [""]
    if verb == "reboot":
        if not call.root:
            return failure(f"Call to Reboot failed: {_DENIED}")
        call.world.reboot(call.node)
        return Answer()
    if verb not in ("is-active", "show", "start", "stop", "restart"):
        return failure("The demo's systemctl knows only is-active, show, start, stop, restart and reboot.")
    if not names:
        return failure("Too few arguments.")
    if verb == "is-active":
        states = [_properties(call, name)["ActiveState"] for name in names]
        return printed(states, 0 if "active" in states else 3)
    return _show(call, names[0]) if verb == "show" else _change(call, verb, names[0])


def _properties(call: Call, name: str) -> dict[str, object]:
    pid = call.machine.services.get(name, 0)
    return {
        "MainPID": pid,
        "LoadState": "loaded" if name in SERVICES else "not-found",
        "ActiveState": "active" if pid else "inactive",
    }


def _show(call: Call, name: str) -> Answer:
    options = dict(arg.partition("=")[::2] for arg in call.args)
    wanted = options.get("--property")
    return printed(
        value if "--value" in options else f"{key}={value}"
        for key, value in _properties(call, name).items()
        if wanted is None or key in wanted.split(",")
    )


def _change(call: Call, verb: str, name: str) -> Answer:
    failed, machine = f"Failed to {verb} {name}.service:", call.machine
    if not call.root:
        return failure(f"{failed} {_DENIED}")
    if name not in SERVICES:
        return failure(f"{failed} Unit {name}.service not {'loaded' if verb == 'stop' else 'found'}.", 5)
    if verb != "start":
        services.stop(machine, name)
    if verb != "stop" and name not in machine.services:
        services.start(machine, name)
        if name == SLURMD:
            call.node.register(call.world.now)
    return Answer()


def dmesg(call: Call) -> Answer:
    machine = call.machine
    if not call.root:
        return failure("dmesg: read kernel buffer failed: Operation not permitted")
    lines = [(machine.booted_at, f"Linux version {machine.host.kernel}"), *machine.kernel_log]
    return printed(f"[{at - machine.booted_at:12.6f}] {text}" for at, text in lines)


def tee(call: Call) -> Answer:
    """Root may append to the kernel log, and nobody may write anything else."""
    if call.args and not call.root:
        return Answer(call.stdin, f"tee: {call.args[-1]}: Permission denied\n", 1)
    if call.args and call.stdin:
        call.machine.log(call.world.now, call.stdin.removesuffix("\n"))
    return Answer(call.stdin)


def ibstat(call: Call) -> Answer:
    board, lines = call.machine.board, []
    for lid, port in enumerate(call.machine.ports, 2 + GPUS_PER_NODE * call.world.places[call.host]):
        managed = port.state == "active" and not board.roce
        card = (f"CA type: {board.nic.model}", "Number of ports: 1", f"Firmware version: {port.firmware}")
        link = (
            f"State: {port.state.title()}",
            f"Physical state: {port.phys_state}",
            f"Rate: {port.rate_gbps or 10:g}",
            f"Base lid: {lid if managed else 0}",
            f"SM lid: {int(managed)}",
            *([f"Port GUID: 0x{port.guid}"] if port.guid else []),
            f"Link layer: {'Ethernet' if board.roce else 'InfiniBand'}",
        )
        lines += [f"CA '{port.device}'", *(f"\t{line}" for line in (*card, "Port 1:"))]
        lines += [f"\t\t{line}" for line in link]
    return printed(lines)


def uname(call: Call) -> Answer:
    kernel = call.machine.host.kernel
    said = {"": "Linux", "-r": kernel, "-a": f"Linux {call.host} {kernel} #88-Ubuntu SMP x86_64 GNU/Linux"}
    option = " ".join(call.args)
    return printed([said[option]]) if option in said else failure("The demo's uname knows only -r and -a.")


def uptime(call: Call) -> Answer:
    world = call.world
    hours, minutes = divmod(int(world.now - call.machine.booted_at) // 60, 60)
    days, hours = divmod(hours, 24)
    span = f"{days} days, " * bool(days) + (f"{hours:2}:{minutes:02}" if hours else f"{minutes} min")
    place = world.places[call.host]
    load = world.sensors.read(world.now, place).host[place, HOST.column["load1"]]
    clock = time.strftime("%H:%M:%S", time.gmtime(world.epoch + world.now))
    return printed([f" {clock} up {span},  0 users,  load average: {load:.2f}, {load:.2f}, {load:.2f}"])
