"""One login by the system `ssh`, which any number of commands and forwards then share."""

import asyncio
import errno
import math
import socket
from pathlib import Path

from gpuctl.transport.ssh import failures
from gpuctl.transport.ssh.config import HostConfig
from gpuctl.transport.ssh.folder import PrivateFolder
from gpuctl.transport.ssh.held import HeldSsh

_FORWARDS = ("localforward", "remoteforward", "dynamicforward", "tunnel")


def options(**settings: object) -> list[str]:
    return [word for name, value in settings.items() for word in ("-o", f"{name}={value}")]


def plain(config: HostConfig) -> list[str]:
    """Options that overrule what the user's config has for interactive logins."""
    always = options(
        ClearAllForwardings="yes", PermitLocalCommand="no", RemoteCommand="none", LogLevel="INFO"
    )
    # An ssh before 8.7 would reject these.
    newer = options(ForkAfterAuthentication="no", StdinNull="no")
    return ["-T", "-a", "-x", *always, *(newer if config.raw("sessiontype") else ())]


def listening(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except (FileNotFoundError, ConnectionRefusedError):
            return False
        except OSError as error:
            return error.errno in (errno.EAGAIN, errno.EINPROGRESS)
    return True


class Master:
    """The user's own ControlMaster is borrowed if it is running: it has passed the second factor already."""

    def __init__(self, config: HostConfig, folder: PrivateFolder, timeout: float) -> None:
        self.config = config
        theirs = users_master(config)
        self.borrowed = theirs is not None
        self._control = theirs or folder.new_socket()
        self._folder = folder
        self._timeout = timeout
        self._held: list[HeldSsh] = []

    @property
    def alive(self) -> bool:
        return listening(self._control)

    @property
    def said(self) -> str:
        return "".join(ssh.said for ssh in self._held)

    @property
    def sharing(self) -> list[str]:
        """Options for an ssh that uses this login, and fails rather than make one of its own."""
        path = str(self._control).replace("%", "%%")
        return ["-S", path, *options(ControlMaster="no", ProxyCommand="false")]

    @property
    def client(self) -> list[str]:
        """The start of a command that uses this login, clear of the user's config."""
        return ["ssh", "-F", "/dev/null", *self.sharing]

    async def log_in(self, way: list[str], key_remedy: str | None) -> None:
        """Never prompts. Raises DialError."""
        await self._hold(self._login(way, prompt=False), [self._control], prompt=False, key_remedy=key_remedy)

    async def serve_socks(self, socks: Path, *, prompt: bool) -> None:
        """Log in if need be, and open a SOCKS proxy. Raises DialError."""
        forward = ["-D", str(socks), *options(ClearAllForwardings="no", ExitOnForwardFailure="yes")]
        if not self.borrowed and not any(map(self.config.get, _FORWARDS)):
            await self._hold(self._login(forward, prompt=prompt), [self._control, socks], prompt=prompt)
            return
        # A login that is up takes no such forward, and ssh cannot drop the user's forwards but keep ours.
        if not self.borrowed:
            await self._hold(self._login([], prompt=prompt), [self._control], prompt=prompt)
        await self._hold([*self.client, "-O", "proxy", "-N", *forward, "gpuctl"], [socks], prompt=False)

    async def close(self) -> None:
        while self._held:
            await self._held.pop().close()

    def _login(self, first: list[str], *, prompt: bool) -> list[str]:
        own = options(
            ControlMaster="yes",
            ControlPersist="no",
            ServerAliveInterval=4,  # It gives up sooner than the nodes behind it do.
            ServerAliveCountMax=3,
            ConnectTimeout=math.ceil(self._timeout),
            BatchMode="no" if prompt else "yes",
        )
        fixed = [*first, *plain(self.config), *own, "-S", str(self._control), "-N"]
        return ["ssh", *fixed, *self.config.arguments, "--", self.config.name]

    async def _hold(
        self, argv: list[str], sockets: list[Path], *, prompt: bool, key_remedy: str | None = None
    ) -> None:
        name = self.config.name
        try:
            async with asyncio.timeout(None if prompt else self._timeout):
                ssh = HeldSsh(argv, self._folder, prompt=prompt)
                self._held.append(ssh)
                if not await ssh.opens(*sockets):
                    raise failures.from_stderr(name, self.config.user, ssh.said, key_remedy)
        except BaseException as error:
            await self.close()
            if isinstance(error, TimeoutError):
                raise failures.silent(name, self._timeout) from None
            raise


def users_master(config: HostConfig) -> Path | None:
    path = config.get("controlpath")
    return Path(path) if path and listening(Path(path)) else None
