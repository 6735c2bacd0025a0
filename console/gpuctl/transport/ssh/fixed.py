"""Logins at a FixedEndpoint, which need no `ssh` program and none of the user's files."""

import asyncio

from gpuctl.model.errors import DialError
from gpuctl.transport.endpoint import FixedEndpoint
from gpuctl.transport.host import Host
from gpuctl.transport.ssh import failures
from gpuctl.transport.ssh.library import BASE_OPTIONS, asyncssh
from gpuctl.transport.ssh.remote import RemoteHost


class FixedLogins:
    def __init__(self, endpoint: FixedEndpoint, timeout: float) -> None:
        self._endpoint = endpoint
        self._timeout = timeout
        self._host_key = asyncssh.import_public_key(endpoint.host_key)
        self._client_key = asyncssh.read_private_key(endpoint.client_key)

    async def connect(self, name: str) -> Host:
        try:
            async with asyncio.timeout(self._timeout):
                connection = await asyncssh.connect(
                    self._endpoint.address,
                    self._endpoint.port,
                    username=name,
                    known_hosts=([self._host_key], [], []),
                    client_keys=[self._client_key],
                    encryption_algs=["aes128-gcm@openssh.com"],
                    **BASE_OPTIONS,
                )
        except TimeoutError:
            raise failures.silent(name, self._timeout) from None
        except asyncssh.PermissionDenied:
            raise failures.refused(name, name) from None
        except asyncssh.HostKeyNotVerifiable:
            raise DialError("host_key_changed", f"{name} showed a key other than its endpoint's") from None
        except (asyncssh.Error, OSError) as error:
            raise failures.unreachable(name, str(error)) from None
        return RemoteHost(name, connection, lambda: failures.cut(name), login_shell=False)
