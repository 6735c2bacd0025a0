"""A node's GPU state on disk, which tests and stand-in commands share."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from tests.lab.hardware.answers import render_answers
from tests.lab.hardware.driver import write_driver_files
from tests.lab.hardware.files import make_folder, publish
from tests.lab.hardware.state import State


class Board:
    """Needs only the sysroot, so any process can make one. Readers see each change whole or not at all."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._folder = root / "hardware"

    def read(self) -> State:
        return msgspec.json.decode((self._folder / "state.json").read_bytes(), type=State)

    def replace(self, state: State) -> None:
        with self._locked():
            self._write(state)

    @contextmanager
    def change(self) -> Iterator[State]:
        with self._locked():
            state = self.read()
            yield state
            self._write(state)

    def _write(self, state: State) -> None:
        encoded = msgspec.json.encode(state)
        checked = msgspec.json.decode(encoded, type=State)
        answers = render_answers(checked)
        publish(self._folder / "state.json", encoded)
        publish(self._folder / "answers", answers)
        write_driver_files(self._root, checked)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        make_folder(self._folder)
        with (self._folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
