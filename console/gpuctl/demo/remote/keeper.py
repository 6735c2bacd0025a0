"""Stands for the script that lifts drains for a burn-in, puts them back, and lets the nodes go."""

import shlex
from itertools import groupby

from gpuctl.demo.remote import shell
from gpuctl.demo.remote.call import Call
from gpuctl.sources.slurm.batch import KEEPER
from gpuctl.transport.ssh.library import asyncssh
from gpuctl.transport.ssh.words import remote_command

COMMAND = remote_command(("sh", "-c", KEEPER, "sh"))
"""Its arguments follow."""


class Keeper:
    def __init__(self, call: Call, command: str, channel: asyncssh.SSHServerChannel[bytes]) -> None:
        self._call = call
        self._channel = channel
        name, _, lift, self._drain, cancel = shlex.split(command.removeprefix(COMMAND))
        self._on_a_line = [lift, self._drain]
        self._at_the_end = [cancel, shlex.join(["scontrol", "delete", f"ReservationName={name}"])]

    def receive(self, line: bytes) -> None:
        if self._on_a_line:
            self._run(self._on_a_line.pop(0))

    def end(self) -> None:
        lifted = len(self._on_a_line) == 1
        for text in [self._drain] * lifted + self._at_the_end:
            self._run(text)
        self._on_a_line, self._at_the_end = [], []
        self._channel.exit(0)

    def _run(self, text: str) -> None:
        for joins, words in groupby(shlex.split(text), "&&".__eq__):
            if not joins:
                shell.run(self._call._replace(args=list(words)))
