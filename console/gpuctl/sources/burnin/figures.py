"""What the readers share."""

from typing import TypeVar

import msgspec

from gpuctl.model.burnin.results import Measurement

T = TypeVar("T")

NUMBER = r"[0-9]{1,20}(?:\.[0-9]{0,20})?(?:[eE][-+]?[0-9]{1,2})?"
CUT_SHORT = "its output has no whole result"
NO_RESULT = Measurement(fault=CUT_SHORT)


def document(text: str, kind: type[T]) -> T | None:
    """The JSON object in the text. A container or the program itself may print lines around it."""
    start = 0 if text.startswith("{") else text.find("\n{")
    try:
        return msgspec.json.decode(text[start : text.rfind("}") + 1], type=kind, strict=False)
    except (ValueError, RecursionError):
        return None
