"""Signs that the driver as a whole does not work."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from gpuctl.findings.sign import Sign
from gpuctl.findings.wording import command
from gpuctl.model.node import Node
from gpuctl.model.report import NvmlStatus

_SIGNS: dict[NvmlStatus, Sign] = {
    "hung": Sign(
        rule="nvml-hung",
        severity="critical",
        title="the driver hangs",
        remedy="reboot",
        evidence="NVML does not answer",
        spread="stall",
        fallout=True,
    ),
    "mismatch": Sign(
        rule="driver-mismatch",
        severity="critical",
        title="driver library and kernel module differ",
        remedy="reboot",
        advice="reboot the node once it is empty, so that it loads the installed driver",
        evidence="NVML does not start",
        spread="driver",
    ),
    "no_driver": Sign(
        rule="no-driver",
        severity="critical",
        title="the NVIDIA driver is not loaded",
        remedy="inspect",
        advice="run `modprobe nvidia` on the node, and check that the module is built for its kernel",
        evidence="NVML finds no driver",
        spread="driver",
        fallout=True,
    ),
    "error": Sign(
        rule="nvml-error",
        severity="critical",
        title="the driver answers with an error",
        remedy="inspect",
        advice="run `nvidia-smi` on the node, and reboot it if that fails too",
        evidence="NVML fails",
        spread="driver",
        fallout=True,
    ),
}
_OTHER_MAKERS = re.compile(r"amd|instinct|radeon|mi\d{2,3}|intel|gaudi|pvc", re.IGNORECASE)


def expects_gpus(node: Node) -> bool:
    """NVIDIA's. The scheduler's name for a type is all that tells another maker's GPU from a missing one."""
    listed = node.scheduled.gres if node.scheduled else ()
    ours = any(not _OTHER_MAKERS.search(gres.type or "") for gres in listed)
    return bool(node.report.gpus or node.report.host.driver or ours)


def driver_signs(node: Node) -> Iterator[Sign]:
    report = node.report
    status = report.nvml.status
    if status == "no_library" and report.host.driver is None:
        status = "no_driver"
    hung = [gpu.pci for gpu in report.gpus if gpu.status == "hung"]
    if status == "ok" and hung:
        status = "hung"
    if status not in _SIGNS or (status in ("no_driver", "error") and not expects_gpus(node)):
        return
    if status == "error" and report.host.partial:
        return  # A job that holds no GPU is not let near the driver.
    sign = _SIGNS[status]
    evidence = f"{sign.evidence}: {report.nvml.detail}" if report.nvml.detail else sign.evidence
    if status == "mismatch" and report.host.driver:
        evidence += f" (kernel module {report.host.driver})"
    # Where other GPUs still answer, the ones that hang are the culprits.
    answering = any(gpu.status == "ok" for gpu in report.gpus)
    for pci in hung if hung and answering else (None,):
        yield replace(sign, evidence=evidence, pci=pci, jobs=node.jobs)


def fabric_signs(node: Node) -> Iterator[Sign]:
    """Registration that is still under way is normal after a boot. Only a failed one is a fault."""
    for gpu in node.report.gpus:
        if gpu.fabric and gpu.fabric.error:
            restart = f"{command('restart', [node.name])} nvidia-fabricmanager"
            yield Sign(
                rule="fabric-failed",
                severity="critical",
                title="did not join the NVSwitch fabric",
                remedy="restart",
                advice=f"read Fabric Manager's log, and once the node is empty run `{restart}`",
                evidence=f"Fabric registration ended with: {gpu.fabric.error}",
                pci=gpu.pci,
                jobs=node.gpu_jobs.get(gpu.pci, ()),
                spread="fabric",
                fallout=True,
            )
