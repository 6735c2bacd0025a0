"""The runner as a process. A hang-up, a closed pipe or SIGTERM only tells it that the console has gone."""

import json
import os
import select
import signal
import time
from typing import TYPE_CHECKING

from gpuctl.probe.lifetime import name_process
from gpuctl.probe.runner.machine import Machine
from gpuctl.probe.runner.session import MAGIC, PROCESS_NAME, SILENCE_S, Session

if TYPE_CHECKING:
    from gpuctl.probe.runner.wire import Order, Reply


class Pipes:
    def __init__(self) -> None:
        self._unread = b""
        self._gone = False
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._give_up)

    def _give_up(self, *_: object) -> None:
        self._gone = True

    def receive(self) -> "Order | None":
        deadline = time.monotonic() + SILENCE_S
        while not self._gone and b"\n" not in self._unread:
            try:
                data = os.read(0, 1 << 16) if select.select([0], [], [], 0.2)[0] else None
            except OSError:
                data = b""
            self._unread += data or b""
            if data == b"" or time.monotonic() > deadline:
                self._give_up()
        if self._gone:
            return None
        line, _, self._unread = self._unread.partition(b"\n")
        order: "Order" = json.loads(line.decode())
        return order

    def send(self, reply: "Reply") -> None:
        self.write(json.dumps(reply, ensure_ascii=False))

    def write(self, line: str) -> None:
        data = line.encode("utf-8", "replace") + b"\n"
        try:
            # A link that has stalled must not keep the services stopped.
            while data and select.select([], [1], [], 0 if self._gone else SILENCE_S)[1]:
                data = data[os.write(1, data[: select.PIPE_BUF]) :]
        except OSError:
            pass
        if data:
            self._give_up()


def main() -> None:
    os.chdir("/")
    name_process(PROCESS_NAME)
    pipes = Pipes()
    pipes.write("\n" + MAGIC)
    Session(Machine(), pipes).serve()
