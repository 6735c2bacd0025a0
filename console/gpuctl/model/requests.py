"""A change to a scheduler, as a value: it can be shown and journalled before anything sends it."""

import shlex

from msgspec import Struct


class Command(Struct, frozen=True, tag="command"):
    argv: tuple[str, ...]

    def __str__(self) -> str:
        return shlex.join(self.argv)


class HttpCall(Struct, frozen=True, tag="http"):
    method: str
    path: str
    body: str | None = None
    """JSON text."""

    def __str__(self) -> str:
        return f"{self.method} {self.path} {self.body or ''}".rstrip()


Request = Command | HttpCall
