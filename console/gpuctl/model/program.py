"""Changes on a node, as values: the runner gets all of them, with their undo, before it starts."""

import shlex

from msgspec import Struct

Argv = tuple[str, ...]


class Test(Struct, frozen=True):
    """A read-back: a command that changes nothing, and what its output must show."""

    argv: Argv
    pattern: str
    """A regular expression, searched for in stdout and stderr together. Python 3.6 must read it."""
    failure: str
    """What it means if it is not found: `persistence mode is still on`."""
    within_s: float = 0


class NodeCommand(Struct, frozen=True):
    """With no `argv` it is only a test. As an undo, it is skipped if its test already passes."""

    argv: Argv = ()
    test: Test | None = None
    stdin: str = ""
    timeout_s: float = 60

    def __str__(self) -> str:
        feed = f"echo {shlex.quote(self.stdin.removesuffix(chr(10)))} | " if self.stdin else ""
        return feed + shlex.join(self.argv or (self.test.argv if self.test else ()))


class Change(Struct, frozen=True):
    command: NodeCommand
    undo: tuple[NodeCommand, ...] = ()
    """Run if this change or a later one fails. The last change's undo goes first."""
    restore: bool = False
    """The undo is run after success too: the change was only a means."""
