"""The lab for work by hand: `make lab` and `make lab-down`."""

import code
import contextlib
import fcntl
import os
import shlex
import signal
import sys
from pathlib import Path

from tests.lab.cluster import Lab
from tests.lab.sandbox import Sandbox
from tests.lab.slurm import SlurmLab
from tests.lab.ssh import SshLab
from tests.lab.waiting import LabError, wait_for

PID_FILE = Path(sys.prefix, "lab.pid")
USAGE = """\
The lab is up in {folder}, with two jobs running and one waiting. In another terminal:

  {enter} gpuctl top {options}
  {enter} ssh -F {config} gpu-a01
  {enter}    # a shell as {engineer}, with Slurm's commands

slurmrestd: {rest}
Logs: {folder}/log
Ctrl-C or `make lab-down` stops the lab and removes it.
"""
PROMPT_USAGE = """\
This is a Python prompt, with the `lab` of the tests. Try:

  lab.nodes["gpu-a01"].hardware.xid(3, 79)
  lab.nodes["gpu-a02"].kill_sshd()
"""


class Prompt(code.InteractiveConsole):
    def raw_input(self, prompt=""):
        try:
            return input(prompt)
        except KeyboardInterrupt:
            raise EOFError from None


def claim(pid_file):
    """The lock, not the file, says that a lab is up: the kernel drops it however the lab ends."""
    try:
        fcntl.flock(pid_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def describe(lab):
    enter = lab.sandbox.folder / "enter"
    words = shlex.join(lab.engineer.argv("env", env=lab.slurm.env))
    lab.sandbox.root.write(enter, f'#!/bin/sh\nexec {words} TERM="$TERM" "${{@:-bash}}"\n', 0o700)
    try:
        rest = f"--slurm-url {lab.slurm.rest_url} --slurm-token-file {lab.slurm.token_file}"
    except LabError as reason:
        rest = reason
    return USAGE.format(
        folder=lab.sandbox.folder,
        enter=enter,
        options=shlex.join(lab.options()),
        config=lab.ssh.config,
        engineer=lab.engineer.name,
        rest=rest,
    )


def up(pid_file):
    if not claim(pid_file):
        sys.exit("The lab is already up: `make lab-down` stops it.")
    pid_file.truncate(0)
    print(os.getpid(), file=pid_file, flush=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with contextlib.closing(Sandbox()) as sandbox, contextlib.closing(SshLab(sandbox)) as ssh:
        lab = Lab(ssh, SlurmLab(sandbox))
        lab.train("gpu-a[01-02]", 8, name="pretrain")
        lab.train("gpu-m01", 2, name="notebook", user=lab.owners[1])
        lab.slurm.sbatch("--job-name=finetune", "--nodes=4", "--gres=gpu:8", user=lab.owners[1])
        print(describe(lab), flush=True)
        if sys.stdin.isatty():
            Prompt({"lab": lab}).interact(PROMPT_USAGE, exitmsg="")
        else:
            signal.pause()


def down(pid_file):
    if claim(pid_file):
        print("No lab is up.")
        return
    os.kill(int(PID_FILE.read_text()), signal.SIGTERM)
    wait_for(lambda: claim(pid_file), "the lab to stop")


if __name__ == "__main__":
    try:
        with PID_FILE.open("a") as file, contextlib.suppress(KeyboardInterrupt):
            {"up": up, "down": down}[sys.argv[1]](file)
    except LabError as error:
        sys.exit(str(error))
