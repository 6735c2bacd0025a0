"""The answers of nvmlDeviceGetFieldValues, where each field has a type, a status and perhaps a link."""

from collections.abc import Iterator
from typing import NamedTuple

import pynvml as nv

from tests.lab.hardware.models import BLACKWELL, FIELDS_SINCE, HOPPER, VOLTA, Model
from tests.lab.hardware.state import Counter, Gpu

UINT, INT = nv.NVML_VALUE_TYPE_UNSIGNED_INT, nv.NVML_VALUE_TYPE_SIGNED_INT
ULL = nv.NVML_VALUE_TYPE_UNSIGNED_LONG_LONG
ALL_LINKS = 0xFFFFFFFF


class Field(NamedTuple):
    id: int
    type: int
    value: int | str
    scope: int | None = None


def field_lines(gpu: Gpu, model: Model, branch: int) -> Iterator[tuple[object, ...]]:
    too_new = [first for since, first in FIELDS_SINCE.items() if since > branch]
    for field in (*_readings(gpu, model), *_memory_health(gpu, model), *_links(gpu, model)):
        if not too_new or field.id < min(too_new):
            scope = "" if field.scope is None else f".{field.scope}"
            yield f"field.{field.id}{scope}", field.type, field.value
    for field_id, error in gpu.field_errors.items():
        yield f"field_error.{field_id}", error


def _readings(gpu: Gpu, model: Model) -> Iterator[Field]:
    yield Field(nv.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, UINT, gpu.recovery_action)
    yield Field(nv.NVML_FI_DEV_PCIE_REPLAY_COUNTER, UINT, gpu.pcie_replays)
    yield Field(nv.NVML_FI_DEV_POWER_INSTANT, UINT, round(gpu.power_w * 1000))
    if model.memory_mib:
        yield Field(nv.NVML_FI_DEV_MEMORY_TEMP, UINT, gpu.mem_temp_c)
    if model.architecture >= HOPPER:
        operating, slowdown, shutdown = model.temp_limits_c
        yield Field(nv.NVML_FI_DEV_POWER_AVERAGE, UINT, round(gpu.power_w * 1000))
        yield Field(nv.NVML_FI_DEV_TEMPERATURE_GPU_MAX_TLIMIT, INT, 0)
        yield Field(nv.NVML_FI_DEV_TEMPERATURE_SLOWDOWN_TLIMIT, INT, operating - slowdown)
        yield Field(nv.NVML_FI_DEV_TEMPERATURE_SHUTDOWN_TLIMIT, INT, operating - shutdown)


def _memory_health(gpu: Gpu, model: Model) -> Iterator[Field]:
    if not model.memory_mib:
        return
    if gpu.ecc_enabled:
        yield Field(nv.NVML_FI_DEV_ECC_SBE_VOL_TOTAL, ULL, gpu.corrected_volatile)
        yield Field(nv.NVML_FI_DEV_ECC_DBE_VOL_TOTAL, ULL, gpu.uncorrected_volatile)
        yield Field(nv.NVML_FI_DEV_ECC_SBE_AGG_TOTAL, ULL, gpu.corrected_aggregate)
        yield Field(nv.NVML_FI_DEV_ECC_DBE_AGG_TOTAL, ULL, gpu.uncorrected_aggregate)
    if model.architecture == VOLTA:
        yield Field(nv.NVML_FI_DEV_RETIRED_SBE, UINT, gpu.retired_single_bit)
        yield Field(nv.NVML_FI_DEV_RETIRED_DBE, UINT, gpu.retired_double_bit)
        yield Field(nv.NVML_FI_DEV_RETIRED_PENDING, UINT, gpu.retired_pending)
    elif not gpu.instances:
        yield Field(nv.NVML_FI_DEV_REMAPPED_COR, UINT, gpu.remaps_corrected)
        yield Field(nv.NVML_FI_DEV_REMAPPED_UNC, UINT, gpu.remaps_uncorrected)
        yield Field(nv.NVML_FI_DEV_REMAPPED_PENDING, UINT, gpu.remap_pending)
        yield Field(nv.NVML_FI_DEV_REMAPPED_FAILURE, UINT, gpu.remap_failed)


def _links(gpu: Gpu, model: Model) -> Iterator[Field]:
    if gpu.mig_mode:
        return
    count = len(gpu.links)
    yield Field(nv.NVML_FI_DEV_NVLINK_LINK_COUNT, UINT, count)
    if any(link.up for link in gpu.links):
        yield Field(nv.NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON, UINT, model.nvlink_mb_per_s)
    if count and model.architecture < BLACKWELL:
        yield Field(nv.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, ULL, _part(gpu.nvlink_tx, 1024), ALL_LINKS)
        yield Field(nv.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX, ULL, _part(gpu.nvlink_rx, 1024), ALL_LINKS)
    for number, link in enumerate(gpu.links):
        yield Field(nv.NVML_FI_DEV_NVLINK_GET_STATE, UINT, link.up, number)
        if link.up:
            yield Field(nv.NVML_FI_DEV_NVLINK_GET_SPEED, UINT, model.nvlink_mb_per_s, number)
        counters: dict[int, int | str]
        if model.architecture < BLACKWELL:
            counters = {
                nv.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX: _part(gpu.nvlink_tx, 1024 * count),
                nv.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX: _part(gpu.nvlink_rx, 1024 * count),
                nv.NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY: link.replay,
                nv.NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY: link.recovery,
                nv.NVML_FI_DEV_NVLINK_ERROR_DL_CRC: link.crc,
            }
        else:
            counters = {
                nv.NVML_FI_DEV_NVLINK_COUNT_XMIT_BYTES: _part(gpu.nvlink_tx, count),
                nv.NVML_FI_DEV_NVLINK_COUNT_RCV_BYTES: _part(gpu.nvlink_rx, count),
                nv.NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_SUCCESSFUL_EVENTS: link.recovery,
                nv.NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS: link.recovery_failed,
                nv.NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS: link.recovery + link.recovery_failed,
                nv.NVML_FI_DEV_NVLINK_COUNT_EFFECTIVE_ERRORS: link.effective_errors,
                nv.NVML_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS: link.symbol_errors,
            }
        yield from (Field(field_id, ULL, value, number) for field_id, value in counters.items())


def _part(counter: Counter, divisor: int) -> str:
    return f"{int(counter.base / divisor)} {counter.rate / divisor} {counter.since}"
