"""A user of the lab, and running commands as that user."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.lab.namespace import DROPPED_CAPABILITIES, SYSTEM_PATH
from tests.lab.terminal import Terminal
from tests.lab.waiting import LabError

VENV_BIN = Path(sys.executable).parent


def empty(folder, keep=()):
    for path in folder.iterdir():
        if path.name in keep:
            continue
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


class User:
    """`python` and `gpuctl` on its PATH are those of the environment that runs the tests."""

    def __init__(self, sandbox, name, uid):
        self.name = name
        self.uid = uid
        self._sandbox = sandbox
        self._started = []
        self._terminals = []
        self.home = sandbox.make_folder(f"home/{name}", self)
        self.tmp = sandbox.make_folder(f"tmp/{name}", self)

    def own(self, *paths):
        if self._sandbox.isolated:
            for path in paths:
                os.chown(path, self.uid, self.uid)

    def write(self, path, content, mode=0o644):
        """Write a file that belongs to this user. A relative path starts at its home."""
        path = self.home / path
        for folder in reversed(path.parents):
            if not folder.exists():
                folder.mkdir()
                self.own(folder)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        path.chmod(mode)
        self.own(path)
        return path

    def argv(self, *command, env=None, host=None, inherit=False):
        """Words that run `command` as this user, in its home, with a clean environment plus `env`.

        With `inherit` it keeps the caller's other variables. Each program on the way replaces itself
        with the next, so the process id is the command's own.
        """
        identity = []
        if self._sandbox.isolated:
            identity = [f"--reuid={self.uid}", f"--regid={self.uid}", "--init-groups"]
            identity.append(f"--bounding-set={DROPPED_CAPABILITIES}")
        variables = {
            "PATH": f"{VENV_BIN}:{self._sandbox.bin}:{SYSTEM_PATH}",
            "HOME": self.home,
            "TMPDIR": self.tmp,
            "USER": self.name,
            "LOGNAME": self.name,
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            **(env or {}),
        }
        words = [
            *self._sandbox.entry(host),
            *("setpriv", *identity, "--pdeathsig=KILL"),
            *("env", f"--chdir={self.home}", *([] if inherit else ["-i"])),
            *(f"{name}={value}" for name, value in variables.items()),
            *command,
        ]
        return [str(word) for word in words]

    def run(self, *command, env=None, host=None, input="", timeout=60):
        """Run to the end, with no terminal. Gives a CompletedProcess with text."""
        return subprocess.run(
            self.argv(*command, env=env, host=host),
            input=input,
            capture_output=True,
            text=True,
            timeout=timeout,
            start_new_session=True,
        )

    def check(self, *command, **options):
        """The output of a command that has to succeed."""
        result = self.run(*command, **options)
        if result.returncode:
            raise LabError(f"{command[0]} exited {result.returncode}: {result.stderr or result.stdout}")
        return result.stdout

    def start(self, *command, env=None, **options):
        """A Popen, which is killed at the next reset."""
        options = {"stdin": subprocess.DEVNULL, "start_new_session": True, **options}
        self._started.append(subprocess.Popen(self.argv(*command, env=env), **options))
        return self._started[-1]

    def terminal(self, *command, env=None, size=(160, 48)):
        """Run in tmux, until the next reset."""
        self._terminals.append(Terminal(self._sandbox, self, command, env, size))
        return self._terminals[-1]

    def stop_all(self):
        while self._terminals:
            self._terminals.pop().close()
        while self._started:
            with self._started.pop() as process:
                process.kill()

    def reset(self):
        self.stop_all()
        empty(self.home, keep=[".ssh"])
        empty(self.tmp)
