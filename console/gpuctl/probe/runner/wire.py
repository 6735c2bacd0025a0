"""The lines between the console and the runner. The runner imports this only under TYPE_CHECKING.

The runner prints its MAGIC, and then each side sends one JSON object a line. `peek` and `lock` are
answered by `holder`. `run` is answered by `next` before each change, which waits for `go` or `stop`; by
`ran` after each command; and last by `end`. `ping` only shows that the console is there.
"""

from typing import Literal, NotRequired, TypedDict


class Test(TypedDict):
    argv: list[str]
    pattern: str
    failure: str
    within_s: float


class Command(TypedDict):
    argv: list[str]
    test: Test | None
    stdin: str
    timeout_s: float
    find: Test | None
    unless: Test | None
    retry_on: str


class Change(TypedDict):
    command: Command
    undo: list[Command]
    restore: bool


class Order(TypedDict):
    op: Literal["peek", "lock", "run", "go", "stop", "ping"]
    who: NotRequired[str]
    pause: NotRequired[bool]
    changes: NotRequired[list[Change]]


class Holder(TypedDict):
    uid: int
    user: str
    who: str
    """What the holder says of itself. Only the uid is vouched for."""


class Reply(TypedDict):
    t: Literal["holder", "next", "ran", "end"]
    holder: NotRequired[Holder | None]
    change: NotRequired[int]
    argv: NotRequired[list[str]]
    ok: NotRequired[bool]
    output: NotRequired[str]
    error: NotRequired[str | None]
    left: NotRequired[list[str]]
    """What could not be put back."""
