"""One node's stand-in programs: the server that plays them, their log, and the faults planted in them."""

import json
import select
import socket
import socketserver
import struct
import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass

from tests.lab.tools import smi, system, systemctl
from tests.lab.tools.command import Reply, Request
from tests.lab.tools.sabotage import Sabotage

PROGRAMS = {
    "nvidia-smi": smi.understand,
    "systemctl": systemctl.understand,
    "reboot": system.reboot,
    "bmc": system.bmc,
    "dmesg": system.dmesg,
    "fuser": system.fuser,
    "kill": system.kill,
    "tee": system.tee,
}


@dataclass
class Call:
    argv: list[str]
    uid: int
    changes: bool
    """Whether it is a command that changes something, whatever came of it."""
    gpus: tuple[int, ...]
    status: int | None = None
    """None until it ends, and for what the real fuser or kill answers."""

    @property
    def line(self):
        return " ".join(self.argv)


class NodeTools:
    def __init__(self, node, programs=PROGRAMS):
        self.calls = []
        self._node, self._programs = node, programs
        self._planted = []
        self._lock = threading.RLock()
        self._server = _Server(str(node.folder / "tools"), self)
        (node.folder / "tools").chmod(0o666)
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    @property
    def changes(self):
        """The command lines that change something, in order, failed ones too."""
        return [call.line for call in self.calls if call.changes]

    @property
    def touched(self):
        """The slots of the GPUs that those were aimed at."""
        return {slot for call in self.calls if call.changes for slot in call.gpus}

    def fail(self, pattern, status=1, output="planted failure", **which):
        """It does nothing, and says so. `pattern` and `which` are as for `Sabotage`, which is returned."""
        return self._plant(Sabotage(pattern, Reply(status, err=f"{output}\n"), **which))

    def pretend(self, pattern, **which):
        """It exits 0 having done nothing."""
        return self._plant(Sabotage(pattern, Reply(), **which))

    def block(self, pattern, **which):
        """It hangs until released: before it has any effect, or with `after=True` once it has."""
        return self._plant(Sabotage(pattern, None, **which))

    def release(self):
        """Ends every planted fault."""
        with self._lock:
            while self._planted:
                self._planted.pop().release()

    def reset(self):
        """Call it once the node's processes are dead, or a blocked command would go on."""
        with self._lock:
            self.release()
            self.calls = []

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def settle(self):
        with self._lock:
            self._node.settle()

    def serve(self, request, caller_is_gone):
        with self._lock:
            command = self._programs.get(request.argv[0], system.absent)(self._node, request)
            call = Call(request.argv, request.uid, command.changes, command.gpus)
            self.calls.append(call)
            fault = next(iter([planted for planted in self._planted if planted.claims(call)]), None)
        reply = self._run(command) if not fault or fault.after else None
        if fault:
            fault.hits += 1
            while not (fault.reply or fault.released.wait(0.05) or caller_is_gone()):
                pass
            if not fault.reply and caller_is_gone():
                return Reply(1)
            reply = fault.reply or reply or self._run(command)
        call.status = reply.status if reply.passed_on is None else None
        return reply

    def _run(self, command):
        with self._lock:
            self.settle()
            self._node.follow_hardware()
            reply = command.run()
            self._node.follow_hardware()
            return reply

    def _plant(self, fault):
        with self._lock:
            self._planted.append(fault)
        return fault


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        credentials = self.connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        _, uid, _ = struct.unpack("3i", credentials)
        if not (line := self.rfile.readline()):
            return
        try:
            reply = self.server.tools.serve(Request(uid=uid, **json.loads(line)), self._caller_is_gone)
        except Exception:
            traceback.print_exc()
            reply = Reply(70, err=f"the stand-in broke:\n{traceback.format_exc()}")
        with suppress(OSError):
            self.wfile.write(json.dumps(reply).encode() + b"\n")

    def _caller_is_gone(self):
        watch = select.poll()
        watch.register(self.connection, select.POLLHUP)
        return bool(watch.poll(0))


class _Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, path, tools):
        super().__init__(path, _Handler)
        self.tools = tools

    def service_actions(self):
        self.tools.settle()
