"""Signs from the kernel log: the Xids, SXids and driver errors that are still open."""

from collections.abc import Iterator

from msgspec.structs import replace

from gpuctl.findings.recovery import logged_action, recovery_sign
from gpuctl.findings.sign import Sign, Spread, jobs_on
from gpuctl.findings.thresholds import Thresholds
from gpuctl.findings.xid_catalogue import FABRIC_WIDE_SXIDS, NONFATAL_NVLINK, Fault, classify
from gpuctl.model.kernel import FELL_OFF_THE_BUS, RECOVERY_ACTION_CHANGED, KernelEvent
from gpuctl.model.node import Node

_SPREADS: dict[Fault, Spread] = {"firmware": "stall", "nvlink": "fabric"}


def kernel_signs(node: Node, now: float, thresholds: Thresholds) -> Iterator[Sign]:
    events = _open_events(node)
    with_verdict = {event.code for event in events if event.kind == "sxid" and event.fatal is not None}
    for event in events:
        recent = event.latest is None or now - event.latest <= thresholds.xid_memory_s
        if event.kind == "xid":
            sign = _xid(node, event, recent)
        elif event.kind == "sxid":
            # The lines after an SXid's first repeat its code, with no verdict and nothing new.
            sign = None if event.fatal is None and event.code in with_verdict else _sxid(node, event, recent)
        elif event.kind == "init_failed":
            sign = _init_failure(node, event)
        else:
            sign = _mismatch(node, event, recent)
        if sign:
            yield replace(sign, at=event.at, last_at=event.latest)


def _open_events(node: Node) -> list[KernelEvent]:
    """The events that nothing later in the log has closed."""
    events = node.report.kernel.events
    if not events:
        return []
    addresses = {event.uuid: event.pci for event in events if event.uuid and event.pci}
    addresses |= {gpu.uuid: gpu.pci for gpu in node.report.gpus if gpu.uuid}
    still_open: list[KernelEvent] = []
    for event in events:
        if event.pci is None and event.uuid in addresses:
            event = replace(event, pci=addresses[event.uuid])
        if event.kind == "marker" or event.code == RECOVERY_ACTION_CHANGED:
            still_open = [earlier for earlier in still_open if not _closes(event, earlier)]
        if event.kind != "marker":
            still_open.append(event)
    return still_open


def _closes(later: KernelEvent, earlier: KernelEvent) -> bool:
    same_gpu = earlier.pci == later.pci if earlier.pci else earlier.uuid == later.uuid
    if later.kind != "marker":
        return same_gpu and earlier.code == RECOVERY_ACTION_CHANGED
    # An SXid names a switch port, not the GPU at its far end, so any GPU's marker closes it.
    return earlier.code not in FABRIC_WIDE_SXIDS if earlier.kind == "sxid" else same_gpu


def _xid(node: Node, event: KernelEvent, recent: bool) -> Sign | None:
    code = event.code or 0
    if code == RECOVERY_ACTION_CHANGED and (action := logged_action(event.text)):
        sign = recovery_sign(node, event.pci, action)
        return sign and replace(sign, xid=code, evidence=_quoted(event))
    xid = classify(code, event.fatal)
    application = xid.fault == "application"
    if not recent and (application or xid is NONFATAL_NVLINK):
        return None
    lost = code == FELL_OFF_THE_BUS
    spread = _SPREADS.get(xid.fault) if xid.severity == "critical" else None
    return Sign(
        rule="gpu-lost" if lost else "xid-app" if application else "xid",
        severity=xid.severity,
        title=f"{xid.meaning} (Xid {code})",
        remedy=xid.remedy,
        evidence=_quoted(event),
        pci=event.pci,
        jobs=_jobs_struck(node, event) if xid.remedy in ("tell_owner", "none") else jobs_on(node, event.pci),
        xid=code,
        spread="lost" if lost else spread,
        fallout=xid.fault in ("application", "nvlink", "firmware", "driver"),
        secondary=xid.secondary,
    )


def _jobs_struck(node: Node, event: KernelEvent) -> tuple[str, ...]:
    """The jobs that were there when a passing error struck. One that started later is not to blame."""
    here = [
        process
        for process in node.report.processes
        if process.pci == event.pci and event.gi in (None, process.gi)
    ]
    named = [process.job for process in here if process.job and process.pid == event.pid]
    if named:
        return (named[0],)
    jobs = jobs_on(node, event.pci)
    if event.gi is not None:
        jobs = tuple(job for job in jobs if any(process.job == job for process in here))
    if (latest := event.latest) is None:
        return ()
    return tuple(job for job in jobs if job in node.job_starts and node.job_starts[job] <= latest)


def _sxid(node: Node, event: KernelEvent, recent: bool) -> Sign | None:
    fabric_wide = event.code in FABRIC_WIDE_SXIDS
    if fabric_wide or event.fatal:
        return Sign(
            rule="sxid",
            severity="critical",
            title=f"NVSwitch {'fabric' if fabric_wide else 'port'} failed (SXid {event.code})",
            remedy="reboot" if fabric_wide else "reset",
            advice=None if fabric_wide else "reboot the node, which resets its GPUs and NVSwitches together",
            evidence=_quoted(event),
            jobs=node.jobs,
            spread="fabric",
            fallout=True,
        )
    if not recent:
        return None
    title = f"{'NVSwitch' if event.fatal is None else 'non-fatal NVSwitch'} error (SXid {event.code})"
    return Sign(
        rule="sxid", severity="info", title=title, remedy="watch", evidence=_quoted(event), fallout=True
    )


def _init_failure(node: Node, event: KernelEvent) -> Sign | None:
    # The driver tries again at each open, so a GPU that answers now has got over it.
    if any(gpu.status in ("ok", "paused") and event.pci in (None, gpu.pci) for gpu in node.report.gpus):
        return None
    if node.report.nvml.status in ("starting", "paused", "mismatch", "no_library"):
        return None  # Nothing has tried to open it.
    return Sign(
        rule="gpu-lost",
        severity="critical",
        title="GPU did not initialise",
        remedy="reboot",
        evidence=_quoted(event),
        pci=event.pci,
        jobs=jobs_on(node, event.pci),
        spread="lost",
    )


def _mismatch(node: Node, event: KernelEvent, recent: bool) -> Sign | None:
    """While NVML itself works, the wrong library was some program's own, or has been replaced since."""
    if not recent and node.report.nvml.status != "mismatch":
        return None
    return Sign(
        rule="driver-mismatch",
        severity="info",
        title="a program used the wrong driver library",
        remedy="tell_owner",
        advice="look for a container or process with NVIDIA libraries of another version than the node's",
        evidence=_quoted(event),
        spread="driver" if node.report.nvml.status == "mismatch" else None,
    )


def _quoted(event: KernelEvent) -> str:
    return event.text if event.count == 1 else f"{event.text} (the first of {event.count:,} lines)"
