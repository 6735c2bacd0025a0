"""What the runner does, on any machine: it holds the lock, makes the changes, and undoes in `finally`."""

import re
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing import Protocol

    from gpuctl.probe.runner.wire import Change, Command, Holder, Order, Reply, Test

    class Machine(Protocol):
        def run(self, argv: "list[str]", stdin: str, timeout_s: float) -> "tuple[int, str]":
            """The exit status, and stdout with stderr. It never raises."""

        def holder(self, purpose: str) -> "Holder | None": ...

        def bind(self, purpose: str, who: str) -> bool: ...

        def release(self, purpose: str) -> None: ...

    class Console(Protocol):
        def receive(self) -> "Order | None":
            """`None` once the console has gone, or has been silent for SILENCE_S."""

        def send(self, reply: "Reply") -> None:
            """It never raises."""


MAGIC = "gpuctl-runner 1"
PROCESS_NAME = "gpuctl-runner"
SILENCE_S = 30.0
TEST_TIMEOUT_S = 30.0
RETEST_S = 0.3
RETRY_S = 8.0
FOUND = "{id}"


class Session:
    def __init__(self, machine: "Machine", console: "Console") -> None:
        self._machine = machine
        self._console = console

    def serve(self) -> None:
        try:
            for order in iter(self._console.receive, None):
                if order["op"] == "peek":
                    self._console.send({"t": "holder", "holder": self._machine.holder("lock")})
                elif order["op"] == "lock":
                    self._console.send({"t": "holder", "holder": self._lock(order["who"])})
                elif order["op"] == "run":
                    self._run(order["changes"], order["pause"])
        finally:
            self._machine.release("lock")

    def _lock(self, who: str) -> "Holder | None":
        if self._machine.bind("lock", who):
            return None
        return self._machine.holder("lock") or {"uid": -1, "user": "somebody", "who": ""}

    def _run(self, changes: "list[Change]", pause: bool) -> None:
        begun: "list[Change]" = []
        error: "str | None" = "the runner failed"
        try:
            if pause:  # If another holds this name, the probes are paused all the same.
                self._machine.bind("pause", "")
            error = self._forward(changes, begun)
        finally:
            owed = [
                undo for change in reversed(begun) if error or change["restore"] for undo in change["undo"]
            ]
            left = [failure for failure in map(self._put_back, owed) if failure]
            self._machine.release("pause")
            self._console.send({"t": "end", "error": error, "left": left})

    def _forward(self, changes: "list[Change]", begun: "list[Change]") -> "str | None":
        for number, change in enumerate(changes):
            self._console.send({"t": "next", "change": number})
            order = self._console.receive()
            while order is not None and order["op"] == "ping":
                order = self._console.receive()
            if order is None or order["op"] != "go":
                return "stopped"
            begun.append(change)  # One that fails may still have done half of its work.
            error = self._attempt(change["command"], undoing=False)
            if error:
                return error
        return None

    def _put_back(self, command: "Command") -> "str | None":
        return self._attempt(command, undoing=True)

    def _attempt(self, command: "Command", undoing: bool) -> "str | None":
        unless, find = command["unless"], command["find"]
        if unless and self._look(unless)[0]:
            return None
        if find:
            output = self._machine.run(find["argv"], "", TEST_TIMEOUT_S)[1]
            match = re.search(find["pattern"], output)
            if not (match and match.group(1)):
                return None if match and undoing else find["failure"] + _gist(output)
            if not re.fullmatch("[0-9]{1,9}", match.group(1)):
                return find["failure"]
            command = _with_id(command, match.group(1))
        test = command["test"]
        if undoing and test and self._look(test)[0]:
            return None
        return self._carry_out(command)

    def _carry_out(self, command: "Command") -> "str | None":
        argv, test = command["argv"], command["test"]
        if argv:
            status, output = self._insist(command)
            self._console.send({"t": "ran", "argv": argv, "ok": status == 0, "output": output})
            if status != 0:
                return f"`{' '.join(argv)}` failed with status {status}{_gist(output)}"
        if test is None:
            return None
        deadline = time.monotonic() + test["within_s"]
        passed, output = self._look(test)
        while not passed and time.monotonic() < deadline:
            time.sleep(RETEST_S)
            passed, output = self._look(test)
        self._console.send({"t": "ran", "argv": test["argv"], "ok": passed, "output": output})
        return None if passed else test["failure"] + _gist(output)

    def _insist(self, command: "Command") -> "tuple[int, str]":
        deadline, words = time.monotonic() + RETRY_S, command["retry_on"]
        while True:
            status, output = self._machine.run(command["argv"], command["stdin"], command["timeout_s"])
            if status == 0 or not words or words not in output or time.monotonic() > deadline:
                return status, output
            time.sleep(RETEST_S)

    def _look(self, test: "Test") -> "tuple[bool, str]":
        status, output = self._machine.run(test["argv"], "", TEST_TIMEOUT_S)
        # From 124 up it timed out, was not found or was killed, and its silence proves nothing.
        return 0 <= status < 124 and re.search(test["pattern"], output) is not None, output


def _with_id(command: "Command", found: str) -> "Command":
    argv, test = [found if word == FOUND else word for word in command["argv"]], command["test"]
    if test:
        test = {**test, "pattern": test["pattern"].replace(FOUND, found)}
    return {**command, "argv": argv, "test": test}


def _gist(output: str) -> str:
    words = " ".join(output.split())
    return ": " + words[:300] if words else ""
