"""One SSH server for every host of the demo. The user name of a login says which host is meant."""

import asyncio
import time
from typing import NamedTuple

from gpuctl.actions.node.runner import runner_argv
from gpuctl.demo.order import ADDRESS
from gpuctl.demo.remote import keeper, shell
from gpuctl.demo.remote.call import Answer, Call
from gpuctl.demo.remote.lines import Lines
from gpuctl.demo.remote.probe import Probe
from gpuctl.demo.remote.runner import Runner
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
    runner_command: str


async def listen(world: World, operator: str, host_key: str, client_key: str) -> asyncssh.SSHAcceptor:
    """It offers no password, terminal, file transfer or forwarding."""
    hosts = _Hosts(world, operator, remote_command(probe_argv()), remote_command(runner_argv()))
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
    _host = LOGIN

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
        elif node:
            node.machine.hang_ups.add(self._connection.abort)
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        if node := self._hosts.world.controller.nodes.get(self._host):
            node.machine.hang_ups.discard(self._connection.abort)

    def session_requested(self) -> asyncssh.SSHServerSession[bytes]:
        return _Session(self._hosts, self._host)


class _Session(asyncssh.SSHServerSession[bytes]):
    _channel: asyncssh.SSHServerChannel[bytes]
    _command: str

    def __init__(self, hosts: _Hosts, host: str) -> None:
        self._hosts = hosts
        self._host = host
        self._program: Probe | Runner | keeper.Keeper | None = None
        self._input = Lines(bundled=True)

    def connection_made(self, chan: asyncssh.SSHServerChannel[bytes]) -> None:
        self._channel = chan

    def exec_requested(self, command: str) -> bool:
        self._command = command
        return True

    def session_started(self) -> None:
        world = self._hosts.world
        world.advance(time.time() - world.epoch)
        node = world.controller.nodes.get(self._host)
        call = Call(world, self._host, self._hosts.operator, [], {})
        if node and self._command == self._hosts.probe_command:
            self._program = Probe(world, node.machine, self._channel)
        elif node and node.machine.silent_since is not None:
            return
        elif node and self._command == self._hosts.runner_command:
            self._program = Runner(call, self._channel)
        elif self._command.startswith(keeper.COMMAND):
            self._program, self._input = (
                keeper.Keeper(call, self._command, self._channel),
                Lines(bundled=False),
            )
        else:
            answer = shell.run_line(call, self._command)
            asyncio.get_running_loop().call_later(answer.takes_s, self._reply, answer)

    def data_received(self, data: bytes, datatype: int | None) -> None:
        if self._program:
            for line in self._input.completed_by(data):
                self._program.receive(line)

    def eof_received(self) -> bool:
        if self._program:
            self._program.end()
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        if self._program:
            self._program.end()

    def _reply(self, answer: Answer) -> None:
        if not self._channel.is_closing():
            self._channel.write(answer.stdout.encode())
            self._channel.write_stderr(answer.stderr.encode())
            self._channel.exit(answer.status)
