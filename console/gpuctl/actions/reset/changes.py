"""The runner's changes for a reset."""

import re
from collections.abc import Sequence

from gpuctl.actions.context import Context
from gpuctl.actions.mig.changes import restoring
from gpuctl.actions.mig.survey import query, survey
from gpuctl.actions.node.access import NodeAccess
from gpuctl.actions.node.privileged import sudo
from gpuctl.actions.node.services import stopping_services
from gpuctl.actions.reset.holders import let_go
from gpuctl.model.errors import SourceError
from gpuctl.model.gpu import GpuState
from gpuctl.model.program import Change, NodeCommand, Test

RESET_S = 120.0
LET_GO_S = 20.0  # Another console's probe hears of the pause at its next beat.

_SETTINGS = re.compile(
    r"^(?P<mode>Enabled|Disabled|\[.*\]), (?:(?P<watts>[0-9.]{1,9}) W|\[.*\])$", re.MULTILINE
)


async def reset_changes(
    context: Context, node: str, gpus: Sequence[GpuState], staying: Sequence[int]
) -> tuple[Change, ...]:
    """The reset comes last, and all before it is put back whatever happens."""
    changes = list(await stopping_services(context, node))
    changes += [await _set_aside(context.node(node), gpu) for gpu in gpus]
    changes.append(Change(NodeCommand(test=let_go(gpus, staying, LET_GO_S))))
    reset = sudo("nvidia-smi", "-r", "-i", ",".join(gpu.uuid or "" for gpu in gpus))
    return (*changes, Change(NodeCommand(reset, timeout_s=RESET_S)))


async def _set_aside(access: NodeAccess, gpu: GpuState) -> Change:
    """Lifts persistence mode. That alone may lose the other settings, so they are its undo as well."""
    uuid = gpu.uuid or ""
    answer = await access.read(query(uuid, "persistence_mode,power.limit"))
    said = (answer.stdout + answer.stderr).decode(errors="replace")
    if not (settings := _SETTINGS.search(said)) or "lost" in said:
        raise SourceError(f"nvidia-smi cannot read the GPU at {gpu.pci}: {said.strip()[:160] or 'no answer'}")
    persistent = settings["mode"] == "Enabled"
    undo = [_persistence(uuid, on=True)] if persistent else []
    if watts := settings["watts"]:
        test = Test(query(uuid, "power.limit"), rf"(?m)^{re.escape(watts)} W$", "the power limit is not back")
        undo.append(NodeCommand(sudo("nvidia-smi", "-i", uuid, "-pl", watts), test))
    if gpu.mig_mode is not None:
        mig = await survey(access, gpu)
        undo += restoring(mig) if mig.pending == mig.mode else ()  # Else the reset is to change the mode.
    return Change(_persistence(uuid, on=False) if persistent else NodeCommand(), tuple(undo), restore=True)


def _persistence(uuid: str, *, on: bool) -> NodeCommand:
    word, failure = ("Enabled", "is not back on") if on else ("Disabled", "is still on")
    test = Test(query(uuid, "persistence_mode"), f"(?m)^{word}$", f"persistence mode {failure}")
    return NodeCommand(sudo("nvidia-smi", "-i", uuid, "-pm", str(int(on))), test)
