"""The commands that the demo's hosts have. None of them runs anything on this machine."""

import re
import shlex
from collections.abc import Callable

from gpuctl.actions.node.privileged import admitted
from gpuctl.config.settings import Settings
from gpuctl.demo.remote import burnin, jobs, login, output, processes, ranks, system
from gpuctl.demo.remote.call import Answer, Call, failure, printed
from gpuctl.demo.remote.sacct import sacct
from gpuctl.demo.remote.scontrol import scontrol
from gpuctl.demo.remote.smi.command import nvidia_smi
from gpuctl.demo.remote.squeue import squeue
from gpuctl.demo.state.site import GRES_HOOK, LOGIN

Commands = dict[str, Callable[[Call], Answer]]

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_QUOTED = re.compile(r"'[^']*'|\\.|\"[^\"$`]*\"")
_SERVICES = Settings().all_services


def run(call: Call) -> Answer:
    """The first of `call.args` names the command."""
    name, *args = call.args or ["true"]
    command = (LOGIN_COMMANDS if call.host == LOGIN else NODE_COMMANDS).get(name)
    if command is None:
        return failure(f"bash: line 1: {name}: command not found", 127)
    return command(call._replace(args=args))


def run_line(call: Call, line: str) -> Answer:
    try:
        argv = shlex.split(line)
    except ValueError:
        return failure("bash: -c: line 1: unexpected EOF while looking for matching quote", 2)
    if re.search(r"[|&;<>()$`\n]", _QUOTED.sub("", line)):
        return failure("bash: the demo's shell runs one simple command, with no pipe, list or variable", 2)
    return run(call._replace(args=argv))


def _sh(call: Call) -> Answer:
    return run_line(call, call.args[1]) if len(call.args) > 1 and call.args[0] == "-c" else Answer()


def _env(call: Call) -> Answer:
    args, env = list(call.args), dict(call.env)
    while len(args) > 1 and args[0] == "-u":
        env.pop(args[1], None)
        del args[:2]
    while args and _ASSIGNMENT.match(args[0]):
        name, _, value = args.pop(0).partition("=")
        env[name] = value
    return run(call._replace(args=args, env=env))


def _sudo(call: Call) -> Answer:
    """The hosts have the sample sudoers, and no other rule."""
    args = call.args[call.args[:1] == ["-n"] :]
    asking = args[:1] == ["-l"]
    args = args[asking:]
    if not admitted(("sudo", "-n", *args), _SERVICES):
        return failure("sudo: a password is required")
    if args[0] not in NODE_COMMANDS:
        return failure(f"sudo: {args[0]}: command not found")
    return printed([f"/usr/bin/{' '.join(args)}"]) if asking else run(call._replace(args=args, root=True))


_EVERYWHERE: Commands = {
    "echo": lambda call: printed([" ".join(call.args)]),
    "env": _env,
    "false": lambda call: Answer(status=1),
    "hostname": lambda call: printed([call.host]),
    "id": lambda call: printed([call.user]),
    "sacct": sacct,
    "scancel": jobs.scancel,
    "scontrol": scontrol,
    "sh": _sh,
    "squeue": squeue,
    "stat": output.stat,
    "tail": output.tail,
    "true": lambda call: Answer(),
    "whoami": lambda call: printed([call.user]),
}
LOGIN_COMMANDS: Commands = _EVERYWHERE | {
    GRES_HOOK: login.gres_hook,
    "ipmitool": login.ipmitool,
    "sbatch": burnin.sbatch,
    "srun": burnin.srun,
}
NODE_COMMANDS: Commands = _EVERYWHERE | {
    "cat": processes.cat,
    "dmesg": system.dmesg,
    "fuser": processes.fuser,
    "grep": ranks.grep,
    "ibstat": system.ibstat,
    "kill": processes.kill,
    "nvidia-smi": nvidia_smi,
    "ps": processes.ps,
    "py-spy": ranks.py_spy,
    "sudo": _sudo,
    "systemctl": system.systemctl,
    "tee": system.tee,
    "uname": system.uname,
    "uptime": system.uptime,
}
