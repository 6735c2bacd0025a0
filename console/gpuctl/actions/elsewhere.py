"""Where a site's own command runs when that is not on the node: another host, or this machine."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuctl.actions.context import Context
from gpuctl.actions.node.access import NodeAccess
from gpuctl.model.errors import UsageError
from gpuctl.transport.host import Dialer, Result
from gpuctl.transport.local import LocalDialer


class Elsewhere(NamedTuple):
    dialer: Dialer
    host: str | None

    async def run(self, argv: Sequence[str], timeout: float) -> Result:
        access = NodeAccess(self.dialer, self.host or "localhost", None, timeout)
        try:
            return await access.read(argv)
        finally:
            await access.close()


def elsewhere(context: Context, host: str | None) -> Elsewhere:
    """With no host, this machine."""
    if not host:
        return Elsewhere(LocalDialer(), None)
    if (dialer := context.dialer_to(host)) is None:
        raise UsageError(f"the site's command must run on {host}", "Leave out --no-ssh and --local")
    return Elsewhere(dialer, host)
