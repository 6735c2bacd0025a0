"""The real node: its commands, and the abstract sockets by which runners and probes see each other."""

import contextlib
import os
import select
import socket
import struct
import subprocess
import threading
import time
from typing import TYPE_CHECKING

from gpuctl.probe.files import sysroot
from gpuctl.probe.processes import user_name
from gpuctl.probe.protocol import socket_address

if TYPE_CHECKING:
    from gpuctl.probe.runner.wire import Holder

MAX_OUTPUT_BYTES = 16 << 10
MAX_LISTENERS = 256

_CREDENTIALS = struct.Struct("iII")  # pid, uid, gid


class Machine:
    def __init__(self) -> None:
        self._held: "dict[str, socket.socket]" = {}

    def run(self, argv: "list[str]", stdin: str, timeout_s: float) -> "tuple[int, str]":
        try:
            process = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                env={**os.environ, "LC_ALL": "C"},
                start_new_session=True,  # A hang-up must not cut a reset in half.
            )
        except (OSError, ValueError) as error:
            return 127, f"{argv[0]}: {error}"
        assert process.stdin is not None
        assert process.stdout is not None
        with contextlib.suppress(OSError), process.stdin:
            process.stdin.write(stdin.encode())
        with process.stdout:
            output = _collect(process, process.stdout.fileno(), time.monotonic() + timeout_s)
        if process.returncode is not None:
            return process.returncode, output
        with contextlib.suppress(OSError):  # sudo passes this on, where it lets us signal it at all.
            process.terminate()
        return 124, f"no end after {timeout_s:g} s; it may still be running\n{output}"

    def holder(self, purpose: str) -> "Holder | None":
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(1)
            try:
                connection.connect(socket_address(purpose, sysroot()))
            except OSError:
                return None
            credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
            uid, who = _CREDENTIALS.unpack(credentials)[1], b""
            with contextlib.suppress(OSError):
                who = connection.recv(200)
        return {"uid": uid, "user": user_name(uid), "who": who.decode(errors="replace")}

    def bind(self, purpose: str, who: str) -> bool:
        listener = socket.socket(socket.AF_UNIX)
        try:
            listener.bind(socket_address(purpose, sysroot()))
        except OSError:
            listener.close()
            return False
        listener.listen(MAX_LISTENERS)
        self._held[purpose] = listener
        if who:  # Otherwise callers wait in the backlog, which holds their connections open just as well.
            threading.Thread(target=_answer, args=(listener, who), daemon=True).start()
        return True

    def release(self, purpose: str) -> None:
        held = self._held.pop(purpose, None)
        if held is not None:
            with contextlib.suppress(OSError), held:
                held.shutdown(socket.SHUT_RDWR)


def _answer(listener: socket.socket, who: str) -> None:
    with contextlib.suppress(OSError):
        while True:
            caller, _ = listener.accept()
            with contextlib.suppress(OSError), caller:
                caller.send(who.encode())


def _collect(process: "subprocess.Popen[bytes]", pipe: int, deadline: float) -> str:
    """Until the command ends, not its pipe: a daemon that it started may keep that open."""
    output = b""
    while time.monotonic() < deadline:
        ended = process.poll() is not None
        data = os.read(pipe, 1 << 16) if select.select([pipe], [], [], 0 if ended else 0.1)[0] else None
        output = (output + (data or b""))[-MAX_OUTPUT_BYTES:]
        if ended and not data:
            break
        if data == b"":
            time.sleep(0.01)
    return output.decode(errors="replace")
