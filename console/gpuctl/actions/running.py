"""The step that runs a command which gpuctl does not know: its status is all the read-back there is."""

import asyncio
import re
import shlex
from collections.abc import Iterable

from gpuctl.actions.context import Context
from gpuctl.actions.elsewhere import Elsewhere
from gpuctl.actions.node.step import lock_check, locked_runner
from gpuctl.actions.plan import Check, Log, Step, Stopped
from gpuctl.model.errors import GpuctlError, UsageError
from gpuctl.model.hostlist import fold
from gpuctl.model.program import Argv, Change, NodeCommand
from gpuctl.probe.runner.machine import MAX_OUTPUT_BYTES

_TIMED_OUT = re.compile(r"no end after (\S+) s; it may still be running\n")
_CUT = f"[only the last {MAX_OUTPUT_BYTES >> 10} KiB are kept]\n"


class RunStep(Step, frozen=True):
    target: str
    argv: Argv
    timeout_s: float
    off: Elsewhere | None = None
    """Off the node, targets that need the same command share one run of it."""

    @property
    def commands(self) -> tuple[str, ...]:
        where = f"  # on {self.off.host or 'this machine'}" if self.off else ""
        return (shlex.join(self.argv) + where,)

    async def perform(self, context: Context, log: Log) -> str:
        if (off := self.off) is None:
            return await self._on_node(context, log)
        return await context.once(self.commands[0], lambda: self._elsewhere(off, log))

    async def _on_node(self, context: Context, log: Log) -> str:
        outputs: list[str] = []
        end = await (await locked_runner(context, self.target)).run(
            [Change(NodeCommand(self.argv, timeout_s=self.timeout_s))],
            pause=False,
            before=lambda _: not context.stopping.is_set(),
            after=lambda command, ok, output: outputs.append(output),
        )
        if not outputs:
            raise Stopped(f"stopped before: {self.title}")
        said = (end.error or "").removeprefix(f"`{' '.join(self.argv)}` ")
        failure = said.partition(":")[0] or None
        if failure and (late := _TIMED_OUT.match(outputs[0])):
            failure, outputs[0] = late[0].strip(), outputs[0][late.end() :]
        return self._ended(log, failure, outputs[0].encode())

    async def _elsewhere(self, off: Elsewhere, log: Log) -> str:
        try:
            result = await off.run(self.argv, self.timeout_s)
        except GpuctlError as error:
            return self._ended(log, error.cause, b"")
        failure = f"failed with status {result.status}" if result.status else None
        return self._ended(log, failure, result.stdout[-MAX_OUTPUT_BYTES:] + result.stderr)

    def _ended(self, log: Log, failure: str | None, output: bytes) -> str:
        log.ran(shlex.join(self.argv), failure is None, "")
        text = output[-MAX_OUTPUT_BYTES:].decode(errors="replace")
        if len(output) >= MAX_OUTPUT_BYTES:
            text = _CUT + text
        log.printed(text if not text or text.endswith("\n") else text + "\n")
        if failure:
            raise GpuctlError(failure)
        return "exit status 0"


async def refuse_strangers(context: Context, nodes: Iterable[str]) -> None:
    """A mistyped name may be some other host's. If the scheduler is silent, the names are trusted."""
    known = (await context.cluster.monitor.once(())).nodes
    if unknown := [name for name in nodes if name not in known]:
        raise UsageError(f"the cluster has no node {fold(unknown)}", "See `gpuctl get nodes`")


async def lock_checks(context: Context, nodes: Iterable[str]) -> tuple[Check, ...]:
    """A node that cannot be reached fails by itself when its turn comes, and holds up no other."""
    checks = await asyncio.gather(*(lock_check(context, node) for node in nodes))
    return tuple(check for check in checks if check.name == "lock")
