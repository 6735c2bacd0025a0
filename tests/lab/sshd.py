"""One host of the lab: a real OpenSSH server whose logins get that host's environment."""

import functools
import re
import shlex
import signal
import subprocess
from pathlib import Path

from tests.lab.namespace import SYSTEM_PATH
from tests.lab.sandbox import program
from tests.lab.users import empty
from tests.lab.waiting import listening, wait_for

# MaxStartups and MaxSessions keep their defaults, which a console has to live with.
CONFIG = """\
ListenAddress {address}:{port}
HostKey {host_key}
AuthorizedKeysFile {authorized_keys}
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
KbdInteractiveAuthentication no
PermitUserRC no
PrintMotd no
PrintLastLog no
SetEnv HOME={folder}/home
ForceCommand exec /bin/bash {folder}/session
"""
SESSION = """\
{exports}
cd
. {folder}/profile
[ -n "$SSH_ORIGINAL_COMMAND" ] || exec "$SHELL"
exec "$SHELL" -c "$SSH_ORIGINAL_COMMAND"
"""
SHARED_SCRATCH = ("/tmp", "/var/tmp", "/dev/shm")


@functools.cache
def without_penalties():
    """From 9.8 on, sshd shuts out an address that keeps failing to log in. Here all clients share one."""
    banner = subprocess.run([program("ssh"), "-V"], capture_output=True, text=True).stderr
    version = tuple(map(int, re.match(r"OpenSSH_(\d+)\.(\d+)", banner).groups()))
    return "PerSourcePenalties no\n" if version >= (9, 8) else ""


def is_sshd(process):
    """From OpenSSH 9.8 on, a connection is served by `sshd-session`."""
    return process.name().startswith("sshd")


class SshHost:
    def __init__(self, sandbox, name, keys, env):
        self.name = name
        self.address = sandbox.addresses[name]
        self.port = sandbox.slot.port(0)
        self.folder = sandbox.make_folder(f"hosts/{name}")
        self._sandbox = sandbox
        self._scratch = [sandbox.make_folder(f"hosts/{name}/{part}", mode=0o1777) for part in ("home", "tmp")]
        self._config = CONFIG.format(
            address=self.address,
            port=self.port,
            host_key=keys / name,
            authorized_keys=keys / "authorized_keys",
            folder=self.folder,
        )
        self._write_session({"PATH": f"{sandbox.bin}:{SYSTEM_PATH}", "TMPDIR": self.folder / "tmp", **env})
        self.set_profile("")
        argv = [program("sshd"), "-D", "-e", "-f", self.folder / "sshd_config"]
        self._sshd = sandbox.daemon(f"sshd-{name}", argv, host=name)
        self._log_start = 0
        self._shared_before = _shared_files()
        self._disturbed = False

    def launch(self, settings=""):
        (self.folder / "sshd_config").write_text(f"{settings}\n{without_penalties()}{self._config}")
        self._sshd.start()

    def wait_until_up(self):
        self._sshd.wait_until(lambda: listening(self.address, self.port))

    def _write_session(self, env):
        exports = "\n".join(f"export {name}={shlex.quote(str(value))}" for name, value in env.items())
        (self.folder / "session").write_text(SESSION.format(exports=exports, folder=self.folder))

    def set_profile(self, script):
        """Shell code that each new session runs first: a banner, another PATH, a refusal."""
        (self.folder / "profile").write_text(script + "\n")

    def kill_sshd(self):
        """Cut every connection and refuse new ones. What the sessions started is left to notice."""
        self._disturbed = True
        wait_for(lambda: not self._sshd.send(signal.SIGKILL, is_sshd), f"sshd on {self.name} to die")

    def hang_sshd(self):
        """Go silent, as behind a pulled cable: connections stay open, and nothing answers."""
        self._disturbed = True
        self._sshd.send(signal.SIGSTOP, is_sshd)

    def restore_sshd(self):
        """Undo `hang_sshd` or `kill_sshd`."""
        if not self._sshd.send(signal.SIGCONT, is_sshd):
            self.launch()
            self.wait_until_up()

    def restart_sshd(self, settings):
        """Restart with sshd_config lines that outrank the lab's."""
        self.kill_sshd()
        self.launch(settings)
        self.wait_until_up()

    def log(self):
        """What sshd has logged since the last reset."""
        return self._sshd.log.read_bytes()[self._log_start :].decode(errors="replace")

    def logins(self):
        """How many logins have succeeded since the last reset."""
        return self.log().count("Accepted publickey for ")

    def processes(self, user=None):
        """What sessions have started here, orphans included, as psutil processes."""
        return self._sshd.processes(lambda p: not is_sshd(p) and (not user or p.uids().real == user.uid))

    def files(self, user):
        """The user's files in this host's home and temporary folders."""
        paths = [path for folder in self._scratch for path in folder.rglob("*")]
        if self._sandbox.isolated:
            paths += _shared_files() - self._shared_before  # An earlier lab may have had the same uids.
        return sorted(path for path in paths if _owner(path) == user.uid)

    def reset(self):
        if self._disturbed or len(self._sshd.processes()) != 1:
            self._sshd.stop()
            self.launch()
            self.wait_until_up()
        self._disturbed = False
        self._log_start = self._sshd.log.stat().st_size
        self._shared_before = _shared_files()
        self.set_profile("")
        for folder in self._scratch:
            empty(folder)


def _shared_files():
    return {path for folder in SHARED_SCRATCH for path in Path(folder).iterdir()}


def _owner(path):
    try:
        return path.lstat().st_uid
    except FileNotFoundError:
        return None
