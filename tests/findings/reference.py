"""The tables of docs/findings.md, for `tests.reference`."""

from itertools import groupby
from typing import get_type_hints

from gpuctl.findings.catalogue import RULES
from gpuctl.findings.crowds import FOLDED_RULES
from gpuctl.findings.recovery import RECOVERIES
from gpuctl.findings.thresholds import Thresholds
from gpuctl.findings.xid_catalogue import NONFATAL_NVLINK, UNKNOWN, XIDS


def rules():
    yield "rule", "reported when", "folds across nodes"
    for name, when in RULES.items():
        yield f"`{name}`", when, "yes" if name in FOLDED_RULES else ""


def thresholds():
    yield "name", "value", "meaning"
    for name, hint in get_type_hints(Thresholds, include_extras=True).items():
        yield f"`{name}`", f"{getattr(Thresholds(), name):g}", hint.__metadata__[0].description


def xids():
    yield "Xid", "meaning", "class", "severity", "remedy"
    runs = [(xid, list(codes)) for xid, codes in groupby(XIDS, XIDS.get)]
    rows = [(f"{codes[0]}-{codes[-1]}" if codes[1:] else str(codes[0]), xid) for xid, codes in runs]
    for label, xid in (*rows, ("144-150, `Nonfatal`", NONFATAL_NVLINK), ("any other", UNKNOWN)):
        yield label, xid.meaning, xid.fault, xid.severity, f"`{xid.remedy}`"


def recoveries():
    yield "number", "the driver asks for", "severity", "remedy"
    for recovery in RECOVERIES.values():
        yield (
            str(recovery.number or "any other"),
            recovery.asks_for,
            recovery.severity,
            f"`{recovery.remedy}`",
        )
