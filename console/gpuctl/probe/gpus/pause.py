"""A request to let go of the GPUs, made by listening on an abstract socket."""

import socket
import struct
import time

from gpuctl.probe.files import sysroot
from gpuctl.probe.processes import user_name
from gpuctl.probe.protocol import PAUSE_LIMIT_S, socket_address

_CREDENTIALS = struct.Struct("iII")  # pid, uid, gid


class Pause:
    def __init__(self) -> None:
        self.connection: "socket.socket | None" = None  # Readable when the holder lets go.
        self._holder = ""
        self._since = 0.0

    def check(self) -> None:
        if self.connection is None:
            self._connect()
            return
        try:
            self.connection.recv(1)  # A holder sends nothing, so this returns only at the end.
        except BlockingIOError:
            return
        except OSError:
            pass
        self.connection.close()
        self.connection = None

    @property
    def active(self) -> bool:
        return self.connection is not None and time.monotonic() - self._since < PAUSE_LIMIT_S

    @property
    def detail(self) -> "str | None":
        if self.connection is None:
            return None
        if self.active:
            return f"paused by {self._holder}"
        return f"ignoring a pause that {self._holder} has held for over {PAUSE_LIMIT_S / 60:g} minutes"

    def _connect(self) -> None:
        connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        connection.setblocking(False)
        if connection.connect_ex(socket_address("pause", sysroot())):
            connection.close()
            return
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        self._holder = user_name(_CREDENTIALS.unpack(credentials)[1])
        self.connection, self._since = connection, time.monotonic()
