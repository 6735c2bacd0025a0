"""One SSH server for every host of the demo. The user name of a login says which host is meant."""

import shlex
import time
from typing import NamedTuple

from gpuctl.demo.order import ADDRESS
from gpuctl.demo.remote import shell
from gpuctl.demo.remote.call import Answer, Call, failure
from gpuctl.demo.remote.probe import Probe
from gpuctl.demo.state.site import LOGIN
from gpuctl.demo.state.world import World
from gpuctl.transport.bundle import probe_argv
from gpuctl.transport.ssh.library import asyncssh
from gpuctl.transport.ssh.words import remote_command


class _Hosts(NamedTuple):
    world: World
    operator: str
    """Whom the hosts take every login to be."""
    probe_command: str


async def listen(world: World, operator: str, host_key: str, client_key: str) -> asyncssh.SSHAcceptor:
    """It offers no password, terminal, file transfer or forwarding."""
    hosts = _Hosts(world, operator, remote_command(probe_argv()))
    return await asyncssh.listen(
        ADDRESS,
        0,
        backlog=1024,
        server_factory=lambda: _Login(hosts),
        server_host_keys=[asyncssh.import_private_key(host_key)],
        authorized_client_keys=asyncssh.import_authorized_keys(client_key),
        config=None,
        gss_host=None,
        x509_trusted_certs=None,
        agent_forwarding=False,
        allow_pty=False,
        encoding=None,
    )


class _Login(asyncssh.SSHServer):
    _connection: asyncssh.SSHServerConnection
    _host: str

    def __init__(self, hosts: _Hosts) -> None:
        self._hosts = hosts

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        self._connection = conn

    def begin_auth(self, username: str) -> bool:
        """A host that is frozen, or does not exist, fails as a network does and not as a key does."""
        self._host, world = username, self._hosts.world
        world.advance(time.time() - world.epoch)
        node = world.controller.nodes.get(username)
        if username != LOGIN and (node is None or node.machine.silent_since is not None):
            self._connection.abort()
        return True

    def session_requested(self) -> asyncssh.SSHServerSession[bytes]:
        return _Session(self._hosts, self._host)


class _Session(asyncssh.SSHServerSession[bytes]):
    _channel: asyncssh.SSHServerChannel[bytes]
    _command: str

    def __init__(self, hosts: _Hosts, host: str) -> None:
        self._hosts = hosts
        self._host = host
        self._probe: Probe | None = None

    def connection_made(self, chan: asyncssh.SSHServerChannel[bytes]) -> None:
        self._channel = chan

    def exec_requested(self, command: str) -> bool:
        self._command = command
        return True

    def session_started(self) -> None:
        world = self._hosts.world
        world.advance(time.time() - world.epoch)
        node = world.controller.nodes.get(self._host)
        if node and self._command == self._hosts.probe_command:
            self._probe = Probe(world, node.machine, self._channel)
        elif node is None or node.machine.silent_since is None:
            answer = self._answer()
            self._channel.write(answer.stdout.encode())
            self._channel.write_stderr(answer.stderr.encode())
            self._channel.exit(answer.status)

    def data_received(self, data: bytes, datatype: int | None) -> None:
        if self._probe:
            self._probe.receive(data)

    def eof_received(self) -> bool:
        if self._probe:
            self._probe.end()
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        if self._probe:
            self._probe.end()

    def _answer(self) -> Answer:
        try:
            argv = shlex.split(self._command)
        except ValueError:
            return failure("bash: -c: line 1: unexpected EOF while looking for matching quote", 2)
        return shell.run(Call(self._hosts.world, self._host, self._hosts.operator, argv, {}))
