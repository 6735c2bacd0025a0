"""The ground that a lab stands on: a folder, addresses, users and, for root, namespaces of its own."""

import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.lab import layout, namespace
from tests.lab.daemon import Daemon
from tests.lab.keeper import thaw
from tests.lab.slot import Slot
from tests.lab.tools.programs import write_programs
from tests.lab.users import User
from tests.lab.waiting import LabError, LabUnavailable

CHECKOUT = Path(__file__).resolve().parents[2]
KEEPER = Path(__file__).with_name("keeper.py")


def program(name):
    """The full path of a system program that the lab needs."""
    if path := shutil.which(name, path=namespace.SYSTEM_PATH):
        return path
    raise LabUnavailable(f"{name} is not installed: run `make test`")


def can_isolate():
    """Root inside a container is often not allowed to make namespaces."""
    trial = ["unshare", "--mount", "--uts", "true"]
    return os.geteuid() == 0 and subprocess.run(trial, capture_output=True).returncode == 0


class Sandbox:
    def __init__(self):
        if sys.platform != "linux":
            raise LabUnavailable("the lab needs Linux")
        self.isolated = can_isolate()
        if os.geteuid() == 0 and not self.isolated:
            raise LabUnavailable("root may not make a mount namespace here: run as an ordinary user")
        self.slot = Slot()
        # Not under TMPDIR: every lab user must reach it, and a socket's path must be short.
        self.folder = Path(tempfile.mkdtemp(prefix="gpuctl-lab-", dir="/tmp"))
        self.users = {}
        self._daemons = []
        self._start_keeper()
        try:
            self._furnish()
        except BaseException:
            self.close()
            raise

    def _start_keeper(self):
        theirs, self._lifeline = os.pipe()
        argv = [sys.executable, "-IS", KEEPER, self.folder, str(theirs)]
        if self.isolated:
            argv = ["unshare", "--mount", "--uts", *argv, namespace.FREEZER / self.folder.name]
        self._keeper = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[theirs, self.slot.claim.fileno()],
            start_new_session=True,
        )
        os.close(theirs)
        with self._keeper.stdout as greeting:
            if not greeting.readline():
                raise LabError("the lab's keeper did not start")

    def _furnish(self):
        self.folder.chmod(0o755)
        self.make_folder("log")
        self.make_folder("etc")
        self.bin = self.make_folder("bin")
        self.addresses = {name: self.slot.address(index) for index, name in enumerate(layout.HOSTS)}
        namespace.write_hosts(self.folder, self.addresses)
        names = (*layout.ENGINEERS, *layout.OWNERS, *layout.SERVICE_USERS)
        self.cgroups = False
        self.oncall_gid = self.slot.uid(len(names)) if self.isolated else os.getgid()
        write_programs(self.folder, program)
        if not self.isolated:
            self.root = User(self, pwd.getpwuid(os.getuid()).pw_name, os.getuid())
            self.users = dict.fromkeys(names, self.root)
            return
        self.root = User(self, "root", 0)
        self.users = {name: User(self, name, self.slot.uid(index)) for index, name in enumerate(names)}
        program("sudo")
        namespace.write_etc(self.folder, self.users.values(), self.oncall_gid)
        needed = [sys.prefix, sys.base_prefix, *(CHECKOUT / top for top in ("console", "widgets", "tests"))]
        self.root.check("sh", "-c", namespace.setup_script(self.folder, layout.CONSOLE, needed))
        self.cgroups = self.root.run("sh", "-c", namespace.cgroup_script(self.folder.name)).returncode == 0

    def make_folder(self, name, owner=None, mode=0o755):
        path = self.folder / name
        path.mkdir(parents=True, exist_ok=True)
        path.chmod(mode)
        if owner:
            owner.own(path)
        return path

    def entry(self, host=None):
        """Words that take a command into the lab; with `host`, under that name and with its own mounts."""
        if not self.isolated:
            return []
        words = ["nsenter", f"--target={self._keeper.pid}", "--mount", "--uts"]
        if host:
            words += ["unshare", "--mount", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', host]
        return words

    def daemon(self, name, argv, *, user=None, host=None, env=None):
        """A daemon that ends with the lab. It is not started yet."""
        words = (user or self.root).argv(*argv, host=host, env=env)
        self._daemons.append(Daemon(name, words, self.folder / "log" / f"{name}.log", self._lifeline))
        return self._daemons[-1]

    def allow_sudo(self, rules):
        """Add sudoers rules until the next reset. Without any, sudo refuses every lab user."""
        if not self.isolated:
            raise LabUnavailable("sudo rules need a lab run by root")
        with tempfile.NamedTemporaryFile("w", dir=self.folder / "etc/sudoers.d", delete=False) as file:
            file.write(rules + "\n")
        os.chmod(file.name, 0o440)
        self.root.check("visudo", "-c")

    def thaw(self):
        if self.cgroups:
            thaw(f"/proc/{self._keeper.pid}/root{namespace.FREEZER}/{self.folder.name}")

    def stop_commands(self):
        """End what tests started as the lab's users."""
        for user in set(self.users.values()):
            user.stop_all()

    def reset(self):
        for user in {self.root, *self.users.values()}:
            user.reset()
        for rules in self.folder.glob("etc/sudoers.d/*"):
            rules.unlink()

    def close(self):
        self.stop_commands()
        self._keeper.stdin.close()
        for daemon in reversed(self._daemons):
            daemon.stop()
        os.close(self._lifeline)
        self._keeper.wait(30)
        self.slot.claim.close()
