"""The lab's login node, with a log of the Slurm commands that change something, and faults for them."""

import re
import secrets
import shutil

SHIM = """\
#!/bin/sh
case " ${{0##*/}} $* " in *" show "*) exec {real} "$@";; esac
echo "${{0##*/}} $*" >> {folder}/log
. {folder}/fault
exec {real} "$@"
"""


class Login:
    def __init__(self, lab, monkeypatch):
        self._engineer, self._monkeypatch = lab.engineer, monkeypatch
        self._folder = lab.engineer.home / "shims"
        for name in ("scancel", "scontrol"):
            shim = SHIM.format(real=shutil.which(name), folder=self._folder)
            lab.engineer.write(self._folder / name, shim, 0o755)
        lab.engineer.write(self._folder / "log", "")
        self.plant("")
        lab.ssh.login.set_profile(f"PATH={self._folder}:$PATH")
        self.outputs = lab.sandbox.make_folder(f"outputs-{secrets.token_hex(4)}", lab.slurm.owner)
        self.outputs.chmod(0o755)

    def plant(self, script):
        """It runs in place of each change, or before it."""
        self._engineer.write(self._folder / "fault", script)
        self._monkeypatch.setattr("gpuctl.actions.sending.READ_BACK_S", 0 if script == "exit 0" else 5)

    def changes(self, pattern=""):
        return [line for line in (self._folder / "log").read_text().splitlines() if re.search(pattern, line)]
