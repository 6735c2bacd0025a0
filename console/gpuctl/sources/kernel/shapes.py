"""The messages that say something about a GPU.

Every pattern is matched from the start of the message: the same words further in may be a process name
or a path, which any user can choose.
"""

import re
from typing import NamedTuple

from gpuctl.model.kernel import FELL_OFF_THE_BUS, EventKind, KernelEvent
from gpuctl.model.text import one_line

_PCI = r"(?P<pci>[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2})(?:\.[0-7])?"
_UUID = r"(?P<uuid>GPU-[0-9A-Za-z-]{1,64})"
_CODE = r"(?P<code>\d{1,6})\b"
_VERDICT = r"(?P<verdict>[Ff]atal|[Nn]on-?fatal)"

_IDENTITY = re.compile(rf"NVRM: GPU at (?:PCI:)?{_PCI}: {_UUID}$", re.ASCII)


class Shape(NamedTuple):
    kind: EventKind
    pattern: re.Pattern[str]
    code: int | None


def _shape(kind: EventKind, pattern: str, code: int | None = None) -> Shape:
    return Shape(kind, re.compile(pattern, re.ASCII), code)


_SHAPES = (
    _shape(
        "xid",
        rf"NVRM: Xid \((?:PCI:)?{_PCI}(?: GPU-I:(?P<gi>\d{{1,4}}))?(?: GPU-CI:(?P<ci>\d{{1,4}}))?\): {_CODE}"
        r"(?:, pid=(?:'?(?P<pid>\d{1,10})'?|'?<unknown>'?)(?=,|$)(?:, name=(?P<process>[^,]*))?)?"
        rf"(?:.* {_VERDICT} XC\d i\d+ Link )?",
    ),
    _shape("xid", rf"NVRM: GPU (?:at )?{_PCI}(?:: GPU)? has fallen off the bus", FELL_OFF_THE_BUS),
    _shape("xid", rf"NVRM: The NVIDIA GPU {_PCI} .* has (?:NVRM: )?fallen off the bus", FELL_OFF_THE_BUS),
    _shape("sxid", rf"nvidia-nvswitch\d+: SXid \(PCI:{_PCI}\): {_CODE}(?:, {_VERDICT})?"),
    _shape("init_failed", rf"NVRM: (?:GPU {_PCI}: )?RmInitAdapter failed"),
    _shape("api_mismatch", r"NVRM: API mismatch:"),
    _shape("marker", rf"gpuctl: (?:reset|clear) {_UUID}$"),
    # Fabric Manager and the Kubernetes device plugin repeat the driver's errors in their own logs.
    _shape("sxid", rf"\[ERROR\] \[tid \d+\] detected NVSwitch {_VERDICT} error {_CODE} .* bus id {_PCI}"),
    _shape("xid", rf"[IWE]\d{{4}} \S+ \d+ health\.go:\d+\] XidCriticalError: Xid={_CODE} on Device={_UUID}"),
)


def read_event(message: str, at: float | None) -> KernelEvent | None:
    for shape in _SHAPES:
        if match := shape.pattern.match(message):
            return _event(shape, match, at)
    return None


def read_identity(message: str) -> tuple[str, str] | None:
    """The PCI address and UUID that the driver logs once, before a GPU's first Xid."""
    match = _IDENTITY.match(message)
    return (_address(match["pci"]), match["uuid"]) if match else None


def _event(shape: Shape, match: re.Match[str], at: float | None) -> KernelEvent:
    found = {name: value for name, value in match.groupdict().items() if value and value != "<unknown>"}
    numbers = {name: int(found[name]) for name in ("code", "pid", "gi", "ci") if name in found}
    return KernelEvent(
        kind=shape.kind,
        text=one_line(match.string),
        at=at,
        code=numbers.get("code", shape.code),
        pci=_address(found["pci"]) if "pci" in found else None,
        uuid=found.get("uuid"),
        pid=numbers.get("pid"),
        process=one_line(found["process"]) if "process" in found else None,
        gi=numbers.get("gi"),
        ci=numbers.get("ci"),
        fatal=found["verdict"].lower() == "fatal" if "verdict" in found else None,
    )


def _address(text: str) -> str:
    """An Xid line leaves out the function, which is 0 for a GPU or a switch."""
    domain, bus, device = (int(part, 16) for part in text.split(":"))
    return f"{domain:04x}:{bus:02x}:{device:02x}.0"
