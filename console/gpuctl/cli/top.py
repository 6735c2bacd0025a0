"""`gpuctl top` and `gpuctl demo`."""

import dataclasses
import sys

from gpuctl.cli.options import Options
from gpuctl.cli.output import Output
from gpuctl.cli.startup import note_unknown_nodes, opened
from gpuctl.model.errors import UsageError


async def top(*, options: Options | None = None) -> int:
    """Open the console.

    Example: gpuctl top -J bastion --login login1
    """
    settings = (options or Options()).settings()
    output = Output(ascii_only=settings.ascii)
    async with opened(settings, output) as cluster:
        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise UsageError(
                "the console needs a terminal", "In a script use `gpuctl get`, `check` or `snapshot`"
            )
        with output.waiting("Connecting"):
            await cluster.monitor.prepare()
        note_unknown_nodes(cluster, output)

        from gpuctl.tui.app import Console  # Spares the other commands the import of Textual.

        return await Console(cluster).attend()


async def demo(*, options: Options | None = None) -> int:
    """Open the console on a simulated cluster.

    Example: gpuctl demo --demo-nodes 32
    """
    return await top(options=dataclasses.replace(options or Options(), demo=True))
