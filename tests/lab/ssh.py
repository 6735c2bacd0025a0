"""The lab's SSH side: a jump host, and behind it a login node and the GPU nodes."""

import shutil
import subprocess

from tests.lab import layout
from tests.lab.gpu_node import GpuNode
from tests.lab.hardware import build_nvml
from tests.lab.sandbox import program
from tests.lab.sshd import SshHost
from tests.lab.tools.controller import HeadNode

HOST = """\
Host {host.name}
    HostName {host.address}
"""
DEFAULTS = """\
Host * !{jump}
    ProxyJump {jump}
Host *
    Port {port}
    User {user}
    IdentityFile {folder}/id_ed25519
    IdentitiesOnly yes
    IdentityAgent none
    UserKnownHostsFile {folder}/known_hosts
    GlobalKnownHostsFile /dev/null
    StrictHostKeyChecking yes
    UpdateHostKeys no
"""


def make_key(path):
    """Write a key pair, and give its public line."""
    subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path], check=True)
    return path.with_name(f"{path.name}.pub").read_text().strip()


class SshLab:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.engineers = [sandbox.users[name] for name in layout.ENGINEERS]
        self.engineer = self.engineers[0]
        self._keys = sandbox.make_folder("keys")
        self.authorized_keys = self._keys / "authorized_keys"
        self._client_key = make_key(self._keys / "client")
        self._host_keys = {name: make_key(self._keys / name) for name in layout.SSH_HOSTS}
        slurm = {"SLURM_CONF": sandbox.folder / "slurm/etc/slurm.conf"}
        library = build_nvml(sandbox.make_folder("nvml"))
        self.jump = SshHost(sandbox, layout.JUMP, self._keys, {})
        self.login = SshHost(sandbox, layout.LOGIN, self._keys, slurm)
        self.head = HeadNode(self.login.folder)
        self.nodes = {spec.name: GpuNode(sandbox, spec, self._keys, slurm, library) for spec in layout.NODES}
        self.hosts = [self.jump, self.login, *self.nodes.values()]
        self.config = self.engineer.home / ".ssh/config"
        self.known_hosts = self.engineer.home / ".ssh/known_hosts"
        self.identity = self.engineer.home / ".ssh/id_ed25519"
        self._write_client_files()
        for host in self.hosts:
            host.launch()
        for host in self.hosts:
            host.wait_until_up()

    def _write_client_files(self):
        self.authorized_keys.write_text(self._client_key + "\n")
        names = "".join(HOST.format(host=host) for host in self.hosts)
        known = "".join(f"[{host.address}]:{host.port} {self._host_keys[host.name]}\n" for host in self.hosts)
        for user in self.engineers:
            folder = user.home / ".ssh"
            shutil.rmtree(folder, ignore_errors=True)
            defaults = DEFAULTS.format(jump=layout.JUMP, port=self.jump.port, user=user.name, folder=folder)
            user.write(folder / "config", names + defaults)
            user.write(folder / "known_hosts", known)
            user.write(folder / "id_ed25519", (self._keys / "client").read_text(), 0o600)
            user.write(folder / "id_ed25519.pub", self._client_key + "\n")

    def run(self, host, command, user=None):
        """`ssh HOST COMMAND`, as an engineer would type it."""
        user = user or self.engineer
        return user.run("ssh", "-F", user.home / ".ssh/config", host, command)

    def close(self):
        self.head.tools.close()
        for node in self.nodes.values():
            node.close()

    def reset(self):
        for host in self.hosts:
            host.reset()
        self.head.tools.reset()
        self._write_client_files()
