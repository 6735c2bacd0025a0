"""The commands that the demo's hosts have. None of them runs anything on this machine."""

import re
from collections.abc import Callable

from gpuctl.demo.remote.call import Answer, Call, failure
from gpuctl.demo.remote.scontrol import scontrol
from gpuctl.demo.remote.squeue import squeue

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")


def run(call: Call) -> Answer:
    """The first of `call.args` names the command."""
    name, *args = call.args or ["true"]
    if name not in COMMANDS:
        return failure(f"bash: line 1: {name}: command not found", 127)
    return COMMANDS[name](call._replace(args=args))


def _env(call: Call) -> Answer:
    args, env = list(call.args), dict(call.env)
    while len(args) > 1 and args[0] == "-u":
        env.pop(args[1], None)
        del args[:2]
    while args and _ASSIGNMENT.match(args[0]):
        name, _, value = args.pop(0).partition("=")
        env[name] = value
    return run(call._replace(args=args, env=env))


COMMANDS: dict[str, Callable[[Call], Answer]] = {
    "env": _env,
    "hostname": lambda call: Answer(f"{call.host}\n"),
    "scontrol": scontrol,
    "squeue": squeue,
    "true": lambda call: Answer(),
}
