"""Saves what can be read of a frame that does not fit its type, so that a bad field costs only itself."""

import math
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin

import msgspec
from msgspec import Struct
from msgspec.structs import FieldInfo

from gpuctl.model.gpu import GpuState, MigInstance
from gpuctl.model.port import PortState

T = TypeVar("T")

MAX_VALUES = 50_000  # Far above a real frame; it bounds how long one node can hold the loop.
NAMELESS = ""

# These have places in every sample, so one that cannot even be named still stands in its list.
_STAND_INS: dict[object, Struct] = {
    GpuState: GpuState(pci=NAMELESS),
    MigInstance: MigInstance(profile=NAMELESS, gi=0),
    PortState: PortState(device=NAMELESS, port=0),
}
_fields = cache(msgspec.structs.fields)


class _TooLarge(Exception):
    pass


def salvage(value: object, kind: type[T]) -> T:
    """Raises ValueError where nothing is left."""
    try:
        return cast(T, _Salvage().value(value, kind))
    except _TooLarge:
        raise ValueError("too many values") from None


class _Salvage:
    def __init__(self) -> None:
        self._left = MAX_VALUES

    def value(self, value: object, kind: Any) -> object:
        self._left -= 1
        if self._left < 0:
            raise _TooLarge
        origin, parts = get_origin(kind), get_args(kind)
        if origin in (Union, UnionType) and NoneType in parts:
            return None if value is None else self.value(value, parts[0])
        if isinstance(value, dict) and origin is dict:
            pairs = ((_text(key), self._or_none(item, parts[1])) for key, item in value.items())
            return {key: item for key, item in pairs if item is not None}
        if isinstance(value, dict) and isinstance(kind, type) and issubclass(kind, Struct):
            return self._struct(value, kind, _fields(kind))
        if isinstance(value, list) and origin is list:
            return [self._or_none(item, parts[0]) for item in value]
        if isinstance(value, list) and origin is tuple:
            if parts[-1] is not ...:
                return tuple(self.value(item, part) for item, part in zip(value, parts, strict=True))
            items = (self._or_none(item, parts[0]) or self._stand_in(item, parts[0]) for item in value)
            return tuple(item for item in items if item is not None)
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError("not a number")
        return msgspec.convert(_text(value) if isinstance(value, str) else value, kind)

    def _or_none(self, value: object, kind: object) -> object:
        try:
            return self.value(value, kind)
        except ValueError:
            return None

    def _stand_in(self, value: object, kind: object) -> object:
        if kind is GpuState and isinstance(value, dict):
            return self.value({**value, "pci": NAMELESS}, kind)  # Its MIG instances have places too.
        return _STAND_INS.get(kind)

    def _struct(self, given: dict[str, object], kind: type[Struct], fields: tuple[FieldInfo, ...]) -> Struct:
        read = {field.name: self._or_none(given.get(field.name), field.type) for field in fields}
        if any(field.required and read[field.name] is None for field in fields):
            raise ValueError("a required field is missing")
        if kind is GpuState:
            bad = [name for name, value in read.items() if value is None and given.get(name) is not None]
            read["gaps"] = dict.fromkeys(bad, "error") | cast(dict[str, str], read["gaps"] or {})
        return kind(**{name: value for name, value in read.items() if value is not None})


def _text(text: str) -> str:
    """Without lone surrogates, which nothing downstream could encode."""
    return text.encode(errors="replace").decode()
