"""Lengths of time as people type them: `90`, `90s`, `5m`, `1h30m`."""

import re

from gpuctl.model.errors import UsageError

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_AMOUNT = r"[0-9]{1,9}(?:\.[0-9]{1,9})?|\.[0-9]{1,9}"
_PART = re.compile(rf"({_AMOUNT}) ?(ms|min|[smhd]) ?")


def parse_span(text: str, what: str) -> float:
    """Seconds. `what` names the setting in the error."""
    typed = text.strip().lower()
    if re.fullmatch(_AMOUNT, typed):
        return float(typed)
    if not typed or len(typed) > 64 or _PART.sub("", typed):
        raise UsageError(f"{what}: {text[:64]!r} is not a length of time", "Write seconds, or 90s, 5m or 2h")
    return sum(float(amount) * _UNITS[unit] for amount, unit in _PART.findall(typed))
