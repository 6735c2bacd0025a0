"""Checks the thresholds that a site sets in its config."""

import math
from collections.abc import Mapping
from typing import Any, get_type_hints

from gpuctl.config.span import parse_span
from gpuctl.config.spelling import nearest
from gpuctl.findings.thresholds import Thresholds
from gpuctl.model.errors import UsageError
from gpuctl.model.history import FINE_BEATS

_MOST = {"_share": 1, "_pct": 100, "_beats": FINE_BEATS - 2, "": 1e12}
"""By how a name ends."""


def read_overrides(table: Mapping[str, float | str]) -> dict[str, Any]:
    """Arguments for `Thresholds`."""
    kinds = get_type_hints(Thresholds) if table else {}
    for name in table:
        if name not in kinds:
            raise UsageError(f"the config has no threshold {name[:80]!r}", nearest(name, list(kinds)))
    return {name: _number(name, value, kinds[name]) for name, value in table.items()}


def _number(name: str, value: float | str, kind: type) -> float:
    where = f"thresholds.{name}"
    try:
        number = parse_span(value, where) if isinstance(value, str) and name.endswith("_s") else float(value)
    except ValueError:
        number = math.nan
    most = next(limit for ending, limit in _MOST.items() if name.endswith(ending))
    if not 0 < number <= most or (kind is int and not number.is_integer()):
        takes = "a whole number" if kind is int else "a number"
        limit = f", up to {most:g}" if most < _MOST[""] else ""
        raise UsageError(f"{where} cannot be {str(value)[:80]!r}", f"It takes {takes} above 0{limit}")
    return int(number) if kind is int else number
