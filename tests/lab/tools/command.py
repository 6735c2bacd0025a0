"""What passes between a stand-in and the node that runs it."""

from collections.abc import Callable
from typing import NamedTuple


class Request(NamedTuple):
    argv: list[str]
    uid: int
    input: str = ""

    @property
    def words(self):
        return self.argv[1:]

    @property
    def root(self):
        return self.uid == 0


class Reply(NamedTuple):
    status: int = 0
    out: str = ""
    err: str = ""
    passed_on: list[str] | None = None
    """Arguments with which the caller is to run the real program."""


class Command(NamedTuple):
    """A request that has been understood, and not yet carried out."""

    run: Callable[[], Reply]
    changes: bool = False
    gpus: tuple[int, ...] = ()
    """The slots that it is aimed at."""


def lines(texts):
    return "".join(f"{text}\n" for text in texts)
