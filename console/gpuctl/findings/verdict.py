"""Writes one incident up as a finding: what names it, what cures it, and whom it hurts."""

from collections.abc import Iterable

from gpuctl.findings.incidents import Incident
from gpuctl.findings.scheduler import standing
from gpuctl.findings.sign import Sign, gpu_name
from gpuctl.findings.wording import after_drain, command, dated, sentence, shortened, titled
from gpuctl.model.finding import REMEDY_ORDER, SEVERITY_ORDER, Finding, GpuRef, Remedy
from gpuctl.model.node import Node

_ADVICE: dict[Remedy, str] = {
    "none": "do nothing: a job that is killed leaves this behind",
    "watch": "leave the node in service; drain it if this comes back or jobs fail on {gpu}",
    "tell_owner": "tell the job's owner, who has to restart it; the node can stay in service",
    "reset": "reset {gpu} once no job holds it",
    "reboot": "reboot the node once it is empty",
    "inspect": "have {gpu} and its cables inspected",
    "rma": "confirm with the vendor's field diagnostics and have {gpu} replaced",
}
_IN_SERVICE: tuple[Remedy, ...] = ("none", "watch", "tell_owner")


def verdict(node: Node, incident: Incident) -> Finding:
    signs = incident.causes + incident.effects
    headline = _headline(incident)
    cure = _cure([headline, *signs], incident)
    gpus = tuple(_gpu_ref(node, pci) for pci in _culprits(incident, headline))
    # A switch port that went down with a GPU hurts only that GPU's jobs.
    hurting = incident.causes + [sign for sign in incident.effects if sign.rule != "sxid"]
    finding = Finding(
        id=f"gpu:{node.name}:{incident.key}",
        since=min((sign.at for sign in incident.causes if sign.at is not None), default=None),
        rule=headline.rule,
        severity=min((sign.severity for sign in signs), key=SEVERITY_ORDER.__getitem__),
        title=titled(_title(incident, headline, len(gpus))),
        remedy=cure.remedy,
        next_step=_next_step(node, headline.rule, cure, signs),
        nodes=(node.name,),
        gpus=gpus,
        jobs=tuple(dict.fromkeys(job for sign in hurting for job in sign.jobs)),
        xids=tuple(sorted({sign.xid for sign in signs if sign.xid is not None})),
        evidence=shortened(_evidence([headline, *signs])) + standing(node),
    )
    return dated(finding, node)


def _headline(incident: Incident) -> Sign:
    """The worst cause; of equals the first, which is the kernel's word. A recovery action is no cause."""
    candidates = incident.causes
    if all(sign.secondary for sign in candidates) and incident.key != "lost":
        candidates = candidates + [sign for sign in incident.effects if sign.rule != "xid-app"]
    return min(
        candidates,
        key=lambda sign: (
            sign.severity == "info",
            sign.rule == "recovery-action",
            SEVERITY_ORDER[sign.severity],
            sign.secondary,
            -REMEDY_ORDER[sign.remedy],
        ),
    )


def _title(incident: Incident, headline: Sign, gpus: int) -> str:
    code = next((f" (Xid {sign.xid})" for sign in incident.causes if sign.xid), "")
    if incident.key == "lost" and gpus > 1:
        return f"{gpus} GPUs are lost{code}"
    return headline.title + code if headline.rule == "nvml-hung" else headline.title


def _culprits(incident: Incident, headline: Sign) -> list[str]:
    """The GPUs at fault, without the neighbours that only felt it."""
    if headline in incident.causes:
        return _addresses(incident.causes)
    return _addresses(sign for sign in incident.effects if sign.title == headline.title)


def _cure(signs: list[Sign], incident: Incident) -> Sign:
    """The sign with the strongest remedy. Where the driver names one for a GPU, the Xid table yields."""
    asked = {sign.pci for sign in signs if sign.rule == "recovery-action"}
    signs = [sign for sign in signs if not (sign.rule == "xid" and sign.pci in asked)]
    if incident.key == "lost":
        # Whatever the loss broke besides, the reboot comes before any closer look.
        signs = [sign for sign in signs if sign.remedy != "inspect"]
    return max(signs, key=lambda sign: REMEDY_ORDER[sign.remedy])


def _next_step(node: Node, rule: str, cure: Sign, signs: list[Sign]) -> str:
    addresses = _addresses(sign for sign in signs if sign.remedy == cure.remedy)
    gpus = ", ".join(gpu_name(node, pci) for pci in addresses) or "its GPUs"
    advice = cure.advice or _ADVICE[cure.remedy].format(gpu=gpus)
    if cure.remedy in ("reset", "reboot"):
        return f"Run `{command('repair', [node.name])}` to {advice}."
    return sentence(advice) if cure.remedy in _IN_SERVICE else after_drain(node, rule, advice)


def _evidence(signs: list[Sign]) -> list[str]:
    """One line of each sort before any repeats, so that a long list loses only repeats when it is cut."""
    firsts: dict[str, Sign] = {}
    for sign in signs:
        firsts.setdefault(f"{sign.title} {sign.xid}", sign)
    return [sign.evidence for sign in (*firsts.values(), *signs)]


def _addresses(signs: Iterable[Sign]) -> list[str]:
    return sorted({sign.pci for sign in signs if sign.pci})


def _gpu_ref(node: Node, pci: str) -> GpuRef:
    gpu = next((gpu for gpu in node.report.gpus if gpu.pci == pci), None)
    logged = (event.uuid for event in node.report.kernel.events if event.pci == pci and event.uuid)
    return GpuRef(node.name, gpu.index if gpu else None, pci, (gpu and gpu.uuid) or next(logged, None))
