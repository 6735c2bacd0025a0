"""Settings and health, read on the slow beat."""

from ctypes import byref
from typing import TYPE_CHECKING

import pynvml

from gpuctl.probe.nvml.device import Device, flag, watts
from gpuctl.probe.nvml.links import links

if TYPE_CHECKING:
    from gpuctl.probe.wire import Ecc, Fabric, GpuState, RetiredPages, RowRemaps

_RECOVERY_ACTIONS = {
    0: "none", 1: "reset", 2: "reboot", 3: "drain_p2p", 4: "drain_and_reset", 5: "recover_imex",
    6: "bus_reset", 7: "system_reboot",
}  # fmt: skip
_FABRIC_STATES = {
    pynvml.NVML_GPU_FABRIC_STATE_NOT_STARTED: "not_started",
    pynvml.NVML_GPU_FABRIC_STATE_IN_PROGRESS: "in_progress",
    pynvml.NVML_GPU_FABRIC_STATE_COMPLETED: "completed",
}


def health(device: Device) -> "GpuState":
    return {
        "power_limit_w": watts(device.get("power_limit_w", pynvml.nvmlDeviceGetEnforcedPowerLimit)),
        "pcie_replays": device.get("pcie_replays", pynvml.nvmlDeviceGetPcieReplayCounter),
        "persistence": flag(device.get("persistence", pynvml.nvmlDeviceGetPersistenceMode)),
        "ecc": _ecc(device),
        "remaps": _remaps(device),
        "retired_pages": _retired_pages(device),
        "nvlinks": links(device),
        "fabric": _fabric(device),
        "recovery_action": _recovery_action(device),
        "gaps": device.gaps,
    }


def _ecc(device: Device) -> "Ecc | None":
    mode = device.get("ecc", pynvml.nvmlDeviceGetEccMode)
    if mode is not None and not mode[0]:
        return {"enabled": False}
    corrected_volatile, corrected_aggregate, uncorrected_volatile, uncorrected_aggregate = (
        device.get("ecc", pynvml.nvmlDeviceGetTotalEccErrors, kind, span)
        for kind in (pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED, pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED)
        for span in (pynvml.NVML_VOLATILE_ECC, pynvml.NVML_AGGREGATE_ECC)
    )
    sram = pynvml.c_nvmlEccSramErrorStatus_v1_t()
    answer = device.get("sram_threshold_exceeded", pynvml.nvmlDeviceGetSramEccErrorStatus, byref(sram))
    ecc: "Ecc" = {
        "enabled": None if mode is None else True,
        "corrected_volatile": corrected_volatile,
        "uncorrected_volatile": uncorrected_volatile,
        "corrected_aggregate": corrected_aggregate,
        "uncorrected_aggregate": uncorrected_aggregate,
        "sram_threshold_exceeded": None if answer is None else bool(sram.bThresholdExceeded),
    }
    return ecc if any(value is not None for value in ecc.values()) else None


def _remaps(device: Device) -> "RowRemaps | None":
    rows = device.get("remaps", pynvml.nvmlDeviceGetRemappedRows)
    if rows is None:
        return None
    return {"corrected": rows[0], "uncorrected": rows[1], "pending": bool(rows[2]), "failed": bool(rows[3])}


def _retired_pages(device: Device) -> "RetiredPages | None":
    ids = [pynvml.NVML_FI_DEV_RETIRED_SBE, pynvml.NVML_FI_DEV_RETIRED_DBE, pynvml.NVML_FI_DEV_RETIRED_PENDING]
    single, double, pending = device.fields("retired_pages", ids)
    if None in (single, double, pending):
        device.gaps.setdefault("retired_pages", "unsupported")
        return None
    return {"single_bit": single, "double_bit": double, "pending": bool(pending)}


def _fabric(device: Device) -> "Fabric | None":
    newer, older = pynvml.c_nvmlGpuFabricInfo_v2_t(), pynvml.c_nvmlGpuFabricInfo_t()
    device.first(
        "fabric",
        (pynvml.nvmlDeviceGetGpuFabricInfoV, byref(newer)),
        (pynvml.nvmlDeviceGetGpuFabricInfo, byref(older)),
    )
    info = newer if newer.state else older
    if "fabric" in device.gaps or info.state not in _FABRIC_STATES:
        device.gaps.setdefault("fabric", "unsupported")
        return None
    failed = info.state == pynvml.NVML_GPU_FABRIC_STATE_COMPLETED and info.status != pynvml.NVML_SUCCESS
    return {
        "state": _FABRIC_STATES[info.state],
        "error": str(pynvml.NVMLError(info.status)) if failed else None,
    }


def _recovery_action(device: Device) -> "str | None":
    """Read last: a driver without this field says that a reset is due by refusing the other calls."""
    (action,) = device.fields("recovery_action", [pynvml.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION])
    if action is not None:
        return _RECOVERY_ACTIONS.get(action, "other")
    if pynvml.NVML_ERROR_RESET_REQUIRED in device.codes:
        del device.gaps["recovery_action"]
        return "reset"
    return None
