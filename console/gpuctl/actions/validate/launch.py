"""The words that run a suite's command, with a time limit, in a folder that goes when it ends."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

from gpuctl.actions.context import Context
from gpuctl.actions.plan import Log
from gpuctl.model.burnin.suite import Suite
from gpuctl.transport.host import Result

KILL_AFTER_S = 10
SLACK_S = 60
"""What starting and ending a run may add to its time limit."""

# The signal may come twice, and the shell's own word of it may go to a closed pipe.
_IN_SCRATCH = (
    'here=$(mktemp -d "$1/gpuctl.XXXXXX"); tidy() { trap "" HUP INT PIPE TERM; rm -rf "$here"; }; '
    'trap tidy EXIT; trap "tidy; exit 143" HUP INT PIPE TERM; cd "$here"; '
)


class Launch(NamedTuple):
    nodes: tuple[str, ...]
    ranks: int
    """On each node."""
    limit: tuple[str, ...]
    container: tuple[str, ...]
    program: tuple[str, ...]


class Venue(Protocol):
    """Where a suite runs: in a scheduler's job, or over SSH."""

    @property
    def before(self) -> tuple[str, ...]:
        """The commands that come before the runs, for the preview."""

    @property
    def after(self) -> tuple[str, ...]: ...

    def argv(self, launch: Launch) -> tuple[str, ...]: ...

    def opened(self, context: Context, log: Log) -> AbstractAsyncContextManager[None]:
        """Inside it the nodes are ours. However it ends, they are left as they were found."""

    async def run(self, launch: Launch, timeout: float) -> Result: ...


def launches(suite: Suite, group: Sequence[str], gpus: int, address: str) -> tuple[Launch, ...]:
    """They run at once, and the last one's output is read. `address` is the first node's."""
    if not suite.server:
        return (_launch(suite, suite.command, group, gpus, {}),)
    server, client = group
    env = {"SERVER": address}
    roles = ((suite.server, server), (suite.command, client))
    return tuple(_launch(suite, text, [node], gpus, env) for text, node in roles)


def _launch(suite: Suite, text: str, nodes: Sequence[str], gpus: int, env: Mapping[str, str]) -> Launch:
    variables = (f"{name}={value}" for name, value in {"GPUS": str(gpus), **env, **suite.env}.items())
    return Launch(
        tuple(nodes),
        max(1, gpus) if suite.ranks == "gpus" else suite.ranks,
        ("env", "LC_ALL=C", "timeout", "-k", str(KILL_AFTER_S), f"{suite.time_limit:g}"),
        suite.container,
        ("env", *variables, "sh", "-ec", _IN_SCRATCH + text, "gpuctl", suite.folder),
    )
