"""Calls on one NVML handle, where a failure costs one reading and leaves its cause."""

import mmap
import struct
import time
from typing import Any, Callable, Sequence

import pynvml

_CAUSES = {
    pynvml.NVML_ERROR_NOT_SUPPORTED: "unsupported",
    pynvml.NVML_ERROR_FUNCTION_NOT_FOUND: "unsupported",
    pynvml.NVML_ERROR_ARGUMENT_VERSION_MISMATCH: "unsupported",
    pynvml.NVML_ERROR_INVALID_ARGUMENT: "unsupported",  # What a driver says of a field newer than itself.
    pynvml.NVML_ERROR_DEPRECATED: "unsupported",
    pynvml.NVML_ERROR_NO_PERMISSION: "no_permission",
}
_UNION_MEMBERS = {
    pynvml.NVML_VALUE_TYPE_UNSIGNED_INT: "uiVal",
    pynvml.NVML_VALUE_TYPE_UNSIGNED_LONG: "ulVal",
    pynvml.NVML_VALUE_TYPE_UNSIGNED_LONG_LONG: "ullVal",
    pynvml.NVML_VALUE_TYPE_SIGNED_LONG_LONG: "sllVal",
    pynvml.NVML_VALUE_TYPE_SIGNED_INT: "siVal",
    pynvml.NVML_VALUE_TYPE_UNSIGNED_SHORT: "usVal",
    pynvml.NVML_VALUE_TYPE_DOUBLE: "dVal",
}
# nvmlFieldValue_t as far as its value: id, scope, two times, the value's type, and the field's own status.
_FIELD_HEAD = struct.Struct("IIqqII")
_TRACE = struct.Struct("d64p")


class GpuLostError(Exception):
    """No further call on this GPU is worth making."""


class Trace:
    """The call in progress, in memory that the child shares with the probe."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, _TRACE.size)

    def note(self, name: str) -> None:
        _TRACE.pack_into(self._memory, 0, time.monotonic(), name.encode())

    def last(self) -> "tuple[str, float]":
        """Its name, and how long ago it began."""
        began, name = _TRACE.unpack_from(self._memory)
        return name.decode("ascii", "replace"), time.monotonic() - began

    def call(self, function: "Callable[..., Any]", *args: object) -> Any:
        self.note(function.__name__)
        return function(*args)


class Device:
    """Made afresh for each group of readings, whose `gaps` it gathers."""

    def __init__(self, handle: object, trace: Trace) -> None:
        self.handle = handle
        self.trace = trace
        self.gaps: "dict[str, str]" = {}
        self.codes: "set[int]" = set()

    def get(self, name: str, function: "Callable[..., Any]", *args: object) -> Any:
        """The answer to `function(handle, *args)`, or `None` and a gap under `name`."""
        return self.attempt(name, function, self.handle, *args)

    def attempt(self, name: str, function: "Callable[..., Any]", *args: object) -> Any:
        try:
            answer = self.trace.call(function, *args)
        except pynvml.NVMLError as error:
            self._failed(name, error.value)
            return None
        except UnicodeDecodeError:
            self.gaps[name] = "error"
            return None
        if isinstance(answer, int) and answer >= 1 << 63:  # All ones: the driver has no value.
            self.gaps[name] = "unsupported"
            return None
        return answer

    def first(self, name: str, *calls: "Sequence[Any]") -> Any:
        """The answer to the first of these calls, each a function and its arguments, that the driver has."""
        for function, *args in calls:
            self.gaps.pop(name, None)
            answer = self.get(name, function, *args)
            if self.gaps.get(name) != "unsupported":
                return answer
        return None

    def fields(self, name: str, ids: "Sequence[int | tuple[int, int]]") -> "list[Any]":
        """Field values, by id or by id and scope. There is a gap only if none of them could be read."""
        batch = self.get(name, pynvml.nvmlDeviceGetFieldValues, ids)
        if batch is None:
            return [None] * len(ids)
        values = []
        for field in batch:
            kind, status = _FIELD_HEAD.unpack_from(field)[4:]  # Much cheaper than pynvml's attributes.
            if status != pynvml.NVML_SUCCESS:
                self._failed(name, status)
            known = status == pynvml.NVML_SUCCESS and kind in _UNION_MEMBERS
            value = getattr(field.value, _UNION_MEMBERS[kind]) if known else None
            values.append(value if value is not None and abs(value) < 1 << 63 else None)
        if any(value is not None for value in values):
            self.gaps.pop(name, None)
        else:
            self.gaps.setdefault(name, "unsupported")
        return values

    def _failed(self, name: str, code: int) -> None:
        if code == pynvml.NVML_ERROR_GPU_IS_LOST:
            raise GpuLostError(str(pynvml.NVMLError(code)))
        self.codes.add(code)
        self.gaps[name] = _CAUSES.get(code, "error")


def memory(device: Device, name: str) -> Any:
    """Version 2 leaves the driver's reserved memory out of `used`."""
    call = pynvml.nvmlDeviceGetMemoryInfo
    return device.first(name, (call, pynvml.nvmlMemory_v2), (call,))


def flag(value: "int | None") -> "bool | None":
    return None if value is None else bool(value)


def watts(milliwatts: "int | None") -> "float | None":
    return None if milliwatts is None else milliwatts / 1000
