"""Signs that a GPU is gone: the node has lost it, or has fewer than the scheduler counts on."""

from collections.abc import Iterator

from gpuctl.findings.sign import Sign, gpu_name, jobs_on
from gpuctl.model.node import Node
from gpuctl.model.scheduling import ScheduledNode
from gpuctl.model.text import counted


def presence_signs(node: Node) -> Iterator[Sign]:
    report = node.report
    whole_view = report.nvml.status == "ok" and not report.host.partial
    # A site may shut a GPU out on purpose, and then the scheduler does not count it either.
    expected = node.scheduled.gpus_total if node.scheduled else 0
    enough = 0 < expected <= sum(gpu.status == "ok" and not gpu.mig for gpu in report.gpus)
    for gpu in report.gpus:
        lost = gpu.status == "lost"
        if lost or (gpu.status == "unknown" and gpu.error and whole_view and not enough):
            yield Sign(
                rule="gpu-lost" if lost else "gpu-unreadable",
                severity="critical" if lost else "warning",
                title="GPU is lost" if lost else "GPU cannot be read",
                remedy="reboot" if lost else "inspect",
                advice=None if lost else "see whether `nvidia-smi` can read it",
                evidence=f"{gpu_name(node, gpu.pci)}: {gpu.error or 'lost'}",
                pci=gpu.pci,
                jobs=jobs_on(node, gpu.pci),
                spread="lost" if lost else None,
                secondary=not lost,
            )
    if whole_view and node.scheduled and (sign := _shortfall(node, node.scheduled)):
        yield sign


def _shortfall(node: Node, scheduled: ScheduledNode) -> Sign | None:
    gpus = [gpu for gpu in node.report.gpus if gpu.status != "lost"]
    if any("mig" in gpu.gaps for gpu in gpus if gpu.mig_mode):
        return None
    expected = sum(gres.count for gres in scheduled.gres)
    expected_slices = expected - scheduled.gpus_total
    slices = sum(len(gpu.mig) for gpu in gpus)
    whole = sum(not gpu.mig for gpu in gpus)
    if slices + whole >= expected and slices >= expected_slices:
        return None
    lost = len(node.report.gpus) - len(gpus)
    # A site may list MIG devices under any type name, so with MIG on only a typed list tells them apart.
    about_mig = slices < expected_slices if expected_slices else any(gpu.mig_mode for gpu in gpus)
    if about_mig:
        found = f"{counted(slices, 'MIG device')} and {counted(whole, 'other GPU')}"
        return Sign(
            rule="mig-missing",
            severity="critical",
            title="fewer MIG devices than the scheduler lists",
            remedy="inspect",
            advice="restore the MIG layout, which a reboot or a reset removes, or correct the node's GRES",
            evidence=f"The scheduler lists {counted(expected, 'device')}; the node has {found}",
            jobs=() if lost else node.jobs,
            fallout=True,
            secondary=True,
        )
    missing = expected - slices - whole
    return Sign(
        rule="gpu-lost",
        severity="critical",
        title=f"{missing} of {counted(scheduled.gpus_total, 'GPU')} missing",
        remedy="reboot",
        evidence=f"The scheduler lists {counted(scheduled.gpus_total, 'GPU')}; the node has {whole}",
        jobs=() if missing <= lost else node.jobs,
        spread="lost",
        secondary=True,
    )
