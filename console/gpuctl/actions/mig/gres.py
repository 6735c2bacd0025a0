"""Telling Slurm of a new layout. Its GRES are in slurm.conf, which only the site knows how to change."""

import asyncio
import re
import shlex
import time
from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec import Struct

from gpuctl.actions.context import Context
from gpuctl.actions.elsewhere import elsewhere
from gpuctl.actions.plan import Check, Log
from gpuctl.model.errors import GpuctlError, UsageError
from gpuctl.model.gpu import GpuState
from gpuctl.model.mig.geometry import bulk
from gpuctl.model.mig.layout import Layout
from gpuctl.model.scheduling import Gres, ScheduledNode

HOOK_S = 300.0


class Resources(Struct, frozen=True):
    """A node's GPUs as Slurm counts them."""

    node: str
    gres: tuple[Gres, ...]

    def __str__(self) -> str:
        return ",".join(":".join(filter(None, ("gpu", one.type, str(one.count)))) for one in self.gres)

    def known_to(self, node: ScheduledNode) -> bool:
        return _counts(node.gres) == _counts(self.gres)


def resources(node: ScheduledNode, gpus: Iterable[GpuState], layouts: Mapping[str, Layout]) -> Resources:
    """With the GPUs at these PCI addresses in these layouts. Types are named as the node's are now."""
    counts = Counter[str | None]()
    product = ""
    for gpu in gpus:
        if gpu.status != "ok" or gpu.name is None:
            raise GpuctlError(f"the GPU at {gpu.pci} is {gpu.status}, so the node's GRES cannot be counted")
        if gpu.pci in layouts:
            layout = layouts[gpu.pci]
            devices = None if layout is None else [name for one in layout for name in one.devices]
        else:
            devices = [one.profile for one in gpu.mig if one.ci is not None] if gpu.mig_mode else None
        counts.update([None] if devices is None else devices)
        product = gpu.name if devices is None else product
    kinds = sorted(counts, key=lambda kind: (99, 0) if kind is None else bulk(kind), reverse=True)
    return Resources(node.name, tuple(Gres(counts[kind], _type(node, kind, product), kind) for kind in kinds))


def _type(node: ScheduledNode, profile: str | None, product: str) -> str:
    """AutoDetect takes any part of `nvidia_h100_80gb_hbm3_3g.40gb` as that device's type."""
    if same := next((one.type for one in node.gres if one.mig_profile == profile and one.type), None):
        return same
    if profile is None:
        model = re.search(r"[a-z]+[0-9]+", product.lower())
        return model[0] if model else product.lower().replace(" ", "_")
    prefixes = (one.type.partition(one.mig_profile)[0] for one in node.gres if one.type and one.mig_profile)
    return next(prefixes, "") + profile


def gres_check(context: Context, node: ScheduledNode, after: Resources) -> Check:
    if context.settings.gres_hook:
        return Check("gres", True, f"the hook will set Gres={after}", node.name)
    if after.known_to(node):
        lines = f"NodeName={node.name} keeps Gres={after} in slurm.conf, but its devices change"
    else:
        before = Resources(node.name, node.gres)
        lines = f"in slurm.conf, NodeName={node.name} Gres={before} must become Gres={after}"
    detail = f"no gres_hook is configured: {lines}; then restart slurmctld and its slurmd, and resume it"
    return Check("gres", False, detail, node.name)


def hook_argv(context: Context, after: Resources) -> tuple[str, ...]:
    try:
        return (*shlex.split(context.settings.gres_hook or ""), after.node, str(after))
    except ValueError as error:
        raise UsageError(f"cannot read gres_hook: {error}", "Write it as you would in a shell") from None


async def tell_slurm(context: Context, log: Log, after: Resources) -> None:
    """The read-back decides, as a hook may end well having done nothing."""
    settings, argv = context.settings, hook_argv(context, after)
    log.about_to(shlex.join(argv))
    result = await elsewhere(context, settings.login).run(argv, HOOK_S)
    output = (result.stdout + result.stderr).decode(errors="replace")
    log.ran(shlex.join(argv), result.status == 0, output)
    if result.status != 0:
        raise GpuctlError(f"the GRES hook failed with status {result.status}: {output.strip()[-200:]}")
    deadline = time.monotonic() + 2 * settings.timeout
    while doubt := await _doubt(context, after):
        if time.monotonic() > deadline:
            raise GpuctlError(f"the GRES hook ended well, but {doubt}")
        await asyncio.sleep(0.5)


async def _doubt(context: Context, after: Resources) -> str | None:
    try:
        (node,) = await context.scheduled([after.node])
    except GpuctlError as error:  # The hook may have restarted the controller.
        return f"Slurm does not answer: {error.cause}"
    if not after.known_to(node):
        return f"Slurm shows Gres={Resources(node.name, node.gres)}, not {after}"
    if node.flags & {"invalid", "not_responding"}:
        return f"Slurm shows {node.raw_state}"
    return None


def _counts(gres: Iterable[Gres]) -> Counter[str | None]:
    return Counter(one.mig_profile for one in gres for _ in range(one.count))
