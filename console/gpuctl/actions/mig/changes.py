"""The runner's changes that take a GPU from one layout to another, each with its read-back and its undo."""

import re

from gpuctl.actions.mig.listings import NO_INSTANCES
from gpuctl.actions.mig.survey import Survey, listing, query
from gpuctl.actions.node.privileged import sudo
from gpuctl.model.errors import GpuctlError
from gpuctl.model.mig.layout import Instance, Layout
from gpuctl.model.program import FOUND, Change, NodeCommand, Test

_RESET_S = 120
# A probe lets go of a GPU only at its next beat.
_IN_USE = "In use by another client"


def relayout(gpu: Survey, before: Layout, after: Layout, *, ids_known: bool = True) -> tuple[Change, ...]:
    """Instances that are in both layouts are left alone. With `ids_known`, `before` is what was surveyed."""
    ids = {one: str(gi) for gi, one in gpu.instances.items()} if ids_known else {}
    changes: list[Change] = []
    for one in before or ():
        if one not in (after or ()):
            changes += _destroy(gpu, one, ids.get(one))
    on, was_on = after is not None, before is not None
    if on != was_on:
        first, *rest = _switch(gpu, on)
        changes += [Change(first, _switch(gpu, was_on)), *map(Change, rest)]
    elif ids_known and gpu.pending not in (None, on):
        changes.append(Change(_set_mode(gpu.uuid, on), (_set_mode(gpu.uuid, not on),)))
    for one in after or ():
        if one not in (before or ()):
            changes += _create(gpu, one)
    return tuple(changes)


def leave_pending(gpu: Survey, after: Layout) -> tuple[Change, ...]:
    """Only as much as makes a new mode pending, for the next boot."""
    on = after is not None
    if on == bool(gpu.mode):
        return ()
    emptied = relayout(gpu, gpu.layout, ()) if gpu.mode else ()
    return (*emptied, Change(_set_mode(gpu.uuid, on), (_set_mode(gpu.uuid, not on),)))


def restoring(gpu: Survey) -> tuple[NodeCommand, ...]:
    """What brings back the surveyed mode and instances after a reset, as the undo of a `restore` change.

    As an undo, each is skipped where it already holds, so they also suit a reset that did not happen.
    """
    if not gpu.mode:
        return ()
    commands = [_set_mode(gpu.uuid, on=True)]
    for one in gpu.layout or ():
        commands += [_create_instance(gpu, one, whole=False), *_create_computes(gpu, one)]
    return tuple(commands)


def _set_mode(uuid: str, on: bool) -> NodeCommand:
    """On Ampere the new mode may only be pending after this."""
    test = _shows(uuid, "mig.mode.pending", _word(on), "nvidia-smi did not change the MIG mode")
    return NodeCommand(
        sudo("nvidia-smi", "-i", uuid, "-mig", str(int(on))), test, timeout_s=_RESET_S, retry_on=_IN_USE
    )


def _switch(gpu: Survey, on: bool) -> tuple[NodeCommand, ...]:
    """Ampere's driver resets the GPU if it can. If not, a reset follows, and its settings are put back."""
    uuid, state = gpu.uuid, gpu.gpu
    done = _shows(uuid, "mig.mode.current", _word(on), "the MIG mode is still pending")
    if state.architecture not in ("ampere", None):
        return _set_mode(uuid, on), NodeCommand(test=done)
    reset = sudo("nvidia-smi", "-r", "-i", uuid)
    commands = [NodeCommand(reset, done, timeout_s=_RESET_S, unless=done, retry_on=_IN_USE)]
    if state.persistence:
        off, back = (sudo("nvidia-smi", "-i", uuid, "-pm", value) for value in "01")
        kept = _shows(uuid, "persistence_mode", "Enabled", "persistence mode is off")
        commands = [NodeCommand(off, unless=done), *commands, NodeCommand(back, kept, unless=kept)]
    if state.power_limit_w:
        watts = f"{state.power_limit_w:g}"
        kept = _shows(
            uuid, "power.limit", rf"{int(state.power_limit_w)}(\.[0-9]+)? W", "the power limit was lost"
        )
        commands.append(NodeCommand(sudo("nvidia-smi", "-i", uuid, "-pl", watts), kept, unless=kept))
    return _set_mode(uuid, on), *commands


def _create(gpu: Survey, one: Instance) -> list[Change]:
    undo = (_destroy_computes(gpu, one, None), _destroy_instance(gpu, one, None))
    change = Change(_create_instance(gpu, one, whole=one.split is None), undo)
    if one.split is None:
        (check,) = _create_computes(gpu, one)
        return [change, Change(NodeCommand(test=check.test, find=check.find))]
    return [change, *map(Change, _create_computes(gpu, one))]


def _destroy(gpu: Survey, one: Instance, gi: str | None) -> list[Change]:
    whole = Change(_destroy_instance(gpu, one, gi), (_create_instance(gpu, one, whole=False),))
    return (
        [Change(_destroy_computes(gpu, one, gi), _create_computes(gpu, one)), whole]
        if one.devices
        else [whole]
    )


def _create_instance(gpu: Survey, one: Instance, *, whole: bool) -> NodeCommand:
    if gpu.geometry is None:
        raise GpuctlError(f"the profiles of {gpu.gpu.name} are not known")
    where = f"{gpu.geometry.profile(one.profile).id}:{one.start}"
    argv = sudo("nvidia-smi", "mig", "-i", gpu.uuid, "-cgi", where, *["-C"] * whole)
    return NodeCommand(argv, Test(listing(gpu.uuid, "-lgi"), _row(one), f"there is no {_named(one)}"))


def _create_computes(gpu: Survey, one: Instance) -> tuple[NodeCommand, ...]:
    """One at a time, so that an undo can make just those that are missing."""
    commands = []
    for place, share in enumerate(one.split if one.split is not None else (None,)):
        # The ids of the profiles with 1 to 4 slices are 0 to 3; with no id it fills the instance.
        profile = () if share is None else (str(share - 1),)
        argv = sudo("nvidia-smi", "mig", "-i", gpu.uuid, "-gi", FOUND, "-cci", *profile)
        row = _compute_row(FOUND) + ("" if share is None else rf"{share}c\.")
        count = (one.split or ())[:place].count(share) + 1
        failure = f"a compute instance is missing from the {_named(one)}"
        test = Test(listing(gpu.uuid, "-lci"), "(?s)" + ".*".join([row] * count), failure)
        commands.append(NodeCommand(argv, test, find=_finding(gpu, one)))
    return tuple(commands)


def _destroy_computes(gpu: Survey, one: Instance, gi: str | None) -> NodeCommand:
    gone = _lacking(_compute_row(gi or FOUND))
    test = Test(listing(gpu.uuid, "-lci"), gone, f"the {_named(one)} still has a compute instance")
    argv = sudo("nvidia-smi", "mig", "-i", gpu.uuid, "-gi", gi or FOUND, "-dci")
    return NodeCommand(argv, test, find=None if gi else _finding(gpu, one), retry_on=_IN_USE)


def _destroy_instance(gpu: Survey, one: Instance, gi: str | None) -> NodeCommand:
    test = Test(listing(gpu.uuid, "-lgi"), _lacking(_row(one)), f"the {_named(one)} is still there")
    argv = sudo("nvidia-smi", "mig", "-i", gpu.uuid, "-gi", gi or FOUND, "-dgi")
    return NodeCommand(argv, test, find=None if gi else _finding(gpu, one), retry_on=_IN_USE)


def _finding(gpu: Survey, one: Instance) -> Test:
    pattern = rf"(?s)\A(?:.*{_row(one)}|.*(?:{_LISTED}))"
    return Test(listing(gpu.uuid, "-lgi"), pattern, f"there is no {_named(one)}")


_LISTED = f" instances:|{NO_INSTANCES}|No MIG-enabled devices"


def _lacking(row: str) -> str:
    """A list without that row. An error message is no such list."""
    return rf"(?s)\A(?!.*{row}).*(?:{_LISTED})"


def _row(one: Instance) -> str:
    """Its group is the GPU instance's id."""
    return rf"MIG +{re.escape(one.profile)}\*? +[0-9]+ +([0-9]+) +{one.start}:"


def _compute_row(gi: str) -> str:
    return rf"\| +[0-9]+ +{gi} +MIG +"


def _shows(uuid: str, field: str, value: str, failure: str) -> Test:
    return Test(query(uuid, field), f"(?m)^{value}$", failure)


def _word(on: bool) -> str:
    return "Enabled" if on else "Disabled"


def _named(one: Instance) -> str:
    return f"{one.profile} at slice {one.start}"
