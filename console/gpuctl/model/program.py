"""Changes on a node, as values: the runner gets all of them, with their undo, before it starts."""

import shlex

from msgspec import Struct

Argv = tuple[str, ...]

FOUND = "{id}"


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
    find: Test | None = None
    """For an id that is not known beforehand. The pattern's group replaces FOUND in `argv` and in `test`.

    If the pattern matches and its group does not, there is no such thing: an undo is then skipped.
    """
    unless: Test | None = None
    """The command is skipped if this passes."""
    retry_on: str = ""
    """It is tried again for some seconds while it fails with these words."""

    @property
    def argvs(self) -> list[Argv]:
        """All that it may run."""
        tests = filter(None, (self.unless, self.find, self.test))
        return [argv for argv in (self.argv, *(test.argv for test in tests)) if argv]

    def __str__(self) -> str:
        feed = f"echo {shlex.quote(self.stdin.removesuffix(chr(10)))} | " if self.stdin else ""
        condition = f"  # if {self.unless.failure}" if self.unless else ""
        return feed + shlex.join(self.argv or (self.test.argv if self.test else ())) + condition


class Change(Struct, frozen=True):
    command: NodeCommand
    undo: tuple[NodeCommand, ...] = ()
    """Run if this change or a later one fails. The last change's undo goes first."""
    restore: bool = False
    """The undo is run after success too: the change was only a means."""
