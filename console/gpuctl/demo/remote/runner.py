"""The real runner, on a simulated machine. It blocks, so it has a thread, but acts on the loop."""

import asyncio
import json
import queue
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from gpuctl.demo.remote import shell
from gpuctl.demo.remote.call import Answer, Call
from gpuctl.demo.state.workloads import STAFF_ID
from gpuctl.probe.runner.session import MAGIC, SILENCE_S, Session
from gpuctl.probe.runner.wire import Holder, Order, Reply
from gpuctl.transport.ssh.library import asyncssh

T = TypeVar("T")

_KILLED = Answer(status=137)


class Runner:
    def __init__(self, call: Call, channel: asyncssh.SSHServerChannel[bytes]) -> None:
        self._node = _Node(call, channel)
        self._node.write(MAGIC)
        threading.Thread(target=self._node.serve, daemon=True).start()

    def receive(self, line: bytes) -> None:
        self._node.orders.put(json.loads(line))

    def end(self) -> None:
        self._node.orders.put(None)


class _Node:
    """The session's machine and its console. Once the node has frozen or rebooted, it does nothing."""

    def __init__(self, call: Call, channel: asyncssh.SSHServerChannel[bytes]) -> None:
        self.orders: queue.SimpleQueue[Order | None] = queue.SimpleQueue()
        self._call = call
        self._channel = channel
        self._loop = asyncio.get_running_loop()
        self._booted_at = call.machine.booted_at
        self._held: set[str] = set()
        self._gone = False

    def serve(self) -> None:
        Session(self, self).serve()
        self._while_up(lambda: self._channel.exit(0), None)

    def receive(self) -> Order | None:
        try:
            order = None if self._gone else self.orders.get(timeout=SILENCE_S)
        except queue.Empty:
            order = None
        self._gone = order is None
        return order

    def send(self, reply: Reply) -> None:
        self._while_up(lambda: self.write(json.dumps(reply)), None)

    def write(self, line: str) -> None:
        if not self._channel.is_closing():
            self._channel.write(f"{line}\n".encode())

    def run(self, argv: list[str], stdin: str, timeout_s: float) -> tuple[int, str]:
        answer = self._while_up(lambda: shell.run(self._call._replace(args=argv, stdin=stdin)), _KILLED)
        time.sleep(answer.takes_s)
        return answer.status, answer.together or answer.stdout + answer.stderr

    def holder(self, purpose: str) -> Holder | None:
        held = self._while_up(lambda: self._call.machine.sockets.get(purpose), None)
        return None if held is None else {"uid": STAFF_ID, "user": held[0], "who": held[1]}

    def bind(self, purpose: str, who: str) -> bool:
        def take() -> bool:
            if purpose in machine.sockets:
                return False
            self._held.add(purpose)
            machine.sockets[purpose] = self._call.user, who
            machine.revision += 1
            return True

        machine = self._call.machine
        return self._while_up(take, False)

    def release(self, purpose: str) -> None:
        def let_go() -> None:
            self._held.remove(purpose)
            del self._call.machine.sockets[purpose]
            self._call.machine.revision += 1

        if purpose in self._held:
            self._while_up(let_go, None)

    def _while_up(self, work: Callable[[], T], otherwise: T) -> T:
        async def on_the_loop() -> T:
            world, machine = self._call.world, self._call.machine
            world.advance(time.time() - world.epoch)
            return (
                work() if machine.silent_since is None and machine.booted_at == self._booted_at else otherwise
            )

        return asyncio.run_coroutine_threadsafe(on_the_loop(), self._loop).result()
