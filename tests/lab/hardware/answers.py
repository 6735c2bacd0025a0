"""What NVML answers in a given state: the lines that the C stand-in looks up. No line means unsupported."""

from collections.abc import Iterable, Iterator

import pynvml as nv

from tests.lab.hardware.fields import field_lines
from tests.lab.hardware.models import BLACKWELL, CALLS_SINCE, CUDA_BY_BRANCH, HOPPER, VOLTA, Model
from tests.lab.hardware.state import Gpu, Instance, Process, State, mig_uuid

Lines = Iterator[tuple[object, ...]]
MIB = 1 << 20
NO_ID = 0xFFFFFFFF
NO_VALUE = 0xFFFFFFFFFFFFFFFF

ROOT_ONLY_UNDER_MIG = (
    "nvmlDeviceGetMemoryInfo",
    "nvmlDeviceGetComputeRunningProcesses",
    "nvmlDeviceGetGraphicsRunningProcesses",
    "nvmlDeviceGetMPSComputeRunningProcesses",
    "nvmlDeviceGetGpuInstances",
    "nvmlDeviceGetGpuInstanceById",
)


def render_answers(state: State) -> str:
    values = {key: words for key, *words in _node(state) if None not in words}
    return "".join(f"{key} {' '.join(map(_word, values[key]))}\n" for key in sorted(values, key=str))


def _word(value: object) -> str:
    return str(int(value) if isinstance(value, bool) else value)


def _under(prefix: str, lines: Iterable[tuple[object, ...]]) -> Lines:
    return ((f"{prefix}.{key}", *words) for key, *words in lines)


def _node(state: State) -> Lines:
    yield "driver", state.driver
    yield "cuda", CUDA_BY_BRANCH[state.branch]
    yield "privileged", state.privileged
    if state.driver_loaded:
        listed = (pair for pair in enumerate(state.gpus) if pair[1].presence in ("present", "lost"))
        yield "gpus", *(f"{slot} {gpu.minor}" for slot, gpu in listed)
    too_new = [call for branch, calls in CALLS_SINCE.items() if branch > state.branch for call in calls]
    for call in too_new + state.absent_calls:
        yield (f"absent.{call}",)
    for slot, gpu in enumerate(state.gpus):
        for part in (_identity, _readings, _memory_health, _links, _mig):
            yield from _under(f"gpu{slot}", part(gpu, state.model))
        yield from _under(f"gpu{slot}", field_lines(gpu, state.model, state.branch))
    for fault in state.faults:
        scope = "" if fault.gpu is None else f"gpu{fault.gpu}."
        yield f"{scope}{fault.kind}.{fault.call}", fault.value


def _identity(gpu: Gpu, model: Model) -> Lines:
    if gpu.presence != "present":
        yield "error.*", nv.NVML_ERROR_GPU_IS_LOST
    yield "name", gpu.name
    yield "uuid", gpu.uuid
    yield "serial", gpu.serial if model.memory_mib else None
    yield "vbios", model.vbios
    yield "pci", gpu.pci
    yield "pci_id", model.pci_device << 16 | 0x10DE
    yield "minor", gpu.minor
    yield "module_id", gpu.module_id
    yield "architecture", model.architecture
    yield "persistence", gpu.persistence
    yield "is_mig", False


def _readings(gpu: Gpu, model: Model) -> Lines:
    if not gpu.mig_mode:
        yield "utilization", gpu.util_pct, gpu.mem_util_pct
    if model.memory_mib:
        yield "memory", *(mib * MIB for mib in model.memory_mib), gpu.mem_used_bytes
    yield from _processes(gpu.processes)

    operating, slowdown, shutdown = model.temp_limits_c
    yield f"temp.{nv.NVML_TEMPERATURE_GPU}", gpu.temp_c
    if model.architecture >= HOPPER:
        yield "temp_margin", operating - gpu.temp_c
    # nvml.h says that absolute limits will be withdrawn from Ada on. Here Blackwell has only the margins.
    if model.architecture < BLACKWELL:
        yield f"temp_threshold.{nv.NVML_TEMPERATURE_THRESHOLD_GPU_MAX}", operating
        yield f"temp_threshold.{nv.NVML_TEMPERATURE_THRESHOLD_SLOWDOWN}", slowdown
        yield f"temp_threshold.{nv.NVML_TEMPERATURE_THRESHOLD_SHUTDOWN}", shutdown

    yield "power", round(gpu.power_w * 1000)
    if model.power_range_w and gpu.power_limit_w:
        yield "power_limit", round(gpu.power_limit_w * 1000)
        yield "power_default", model.power_range_w[1] * 1000
        yield "power_range", *(watts * 1000 for watts in model.power_range_w)

    for clock in (nv.NVML_CLOCK_GRAPHICS, nv.NVML_CLOCK_SM):
        yield f"clock.{clock}", gpu.sm_clock_mhz
        yield f"clock_max.{clock}", model.sm_clocks_mhz[1]
    yield f"clock.{nv.NVML_CLOCK_MEM}", gpu.mem_clock_mhz
    yield f"clock_max.{nv.NVML_CLOCK_MEM}", model.mem_clock_mhz
    yield "clock_reasons", gpu.clock_reasons

    yield "pcie_gen", gpu.pcie_gen
    yield "pcie_width", gpu.pcie_width
    yield "pcie_gen_max", model.pcie_gen
    yield "pcie_width_max", 16
    yield "pcie_replays", gpu.pcie_replays


def _processes(processes: list[Process]) -> Lines:
    def record(process: Process) -> str:
        fields = ((process.mem_used_bytes, NO_VALUE), (process.gi, NO_ID), (process.ci, NO_ID))
        return " ".join(
            [str(process.pid), *(str(blank if value is None else value) for value, blank in fields)]
        )

    for kind in ("compute", "graphics", "mps"):
        yield f"processes.{kind}", *(record(process) for process in processes if process.kind == kind)


def _memory_health(gpu: Gpu, model: Model) -> Lines:
    if not model.memory_mib:
        return
    yield "ecc_mode", gpu.ecc_enabled
    if gpu.ecc_enabled:
        corrected, uncorrected = nv.NVML_MEMORY_ERROR_TYPE_CORRECTED, nv.NVML_MEMORY_ERROR_TYPE_UNCORRECTED
        yield f"ecc.{corrected}.{nv.NVML_VOLATILE_ECC}", gpu.corrected_volatile
        yield f"ecc.{uncorrected}.{nv.NVML_VOLATILE_ECC}", gpu.uncorrected_volatile
        yield f"ecc.{corrected}.{nv.NVML_AGGREGATE_ECC}", gpu.corrected_aggregate
        yield f"ecc.{uncorrected}.{nv.NVML_AGGREGATE_ECC}", gpu.uncorrected_aggregate
    if model.architecture == VOLTA:
        yield (
            f"retired.{nv.NVML_PAGE_RETIREMENT_CAUSE_MULTIPLE_SINGLE_BIT_ECC_ERRORS}",
            gpu.retired_single_bit,
        )
        yield f"retired.{nv.NVML_PAGE_RETIREMENT_CAUSE_DOUBLE_BIT_ECC_ERROR}", gpu.retired_double_bit
        yield "retired_pending", gpu.retired_pending
        return
    yield "sram_threshold_exceeded", gpu.sram_threshold_exceeded
    yield ("root_only.nvmlDeviceGetSramEccErrorStatus",)
    if not gpu.instances:
        yield "remaps", gpu.remaps_corrected, gpu.remaps_uncorrected, gpu.remap_pending, gpu.remap_failed


def _links(gpu: Gpu, model: Model) -> Lines:
    if not gpu.links:
        return
    if model.architecture >= HOPPER:
        yield "fabric", gpu.fabric_state, gpu.fabric_status
    if gpu.mig_mode:
        return
    yield "nvlinks", len(gpu.links)
    for number, link in enumerate(gpu.links):
        yield f"nvlink_up.{number}", link.up
        if model.architecture < BLACKWELL:
            yield f"nvlink_errors.{number}.{nv.NVML_NVLINK_ERROR_DL_REPLAY}", link.replay
            yield f"nvlink_errors.{number}.{nv.NVML_NVLINK_ERROR_DL_RECOVERY}", link.recovery
            yield f"nvlink_errors.{number}.{nv.NVML_NVLINK_ERROR_DL_CRC_FLIT}", link.crc


def _mig(gpu: Gpu, model: Model) -> Lines:
    yield "max_mig_devices", model.profiles[0].most if gpu.mig_mode else 0
    if not model.profiles:
        return
    yield "mig_mode", gpu.mig_mode, gpu.mig_mode_pending
    yield ("root_only.nvmlDeviceGetGpuInstancePossiblePlacements",)
    if gpu.mig_mode:
        yield from ((f"root_only.{call}",) for call in ROOT_ONLY_UNDER_MIG)
    if model.architecture >= HOPPER:
        yield "gpm", f"{gpu.util_pct} {gpu.tensor_pct}"
        yield from ((f"gpm.{instance.gi}", instance.util_pct) for instance in gpu.instances)
    for profile in model.profiles:
        info = (profile.id, profile.compute_slices, profile.most, profile.sms, profile.mem_mib)
        yield f"profile.{profile.kind}", *info, f"MIG {profile.name}"
        yield f"profile_by_id.{profile.id}", *info, f"MIG {profile.name}"
        yield f"placements.{profile.id}", profile.size, *sorted(profile.starts)
        yield f"instances.{profile.id}", *(made.gi for made in gpu.instances if made.profile == profile.name)
    for instance in gpu.instances:
        profile = model.profile(instance.profile)
        yield f"instance.{instance.gi}", profile.id, instance.start, profile.size
    devices = [(instance, ci) for instance in gpu.instances for ci in range(len(instance.compute))]
    for index, (instance, ci) in enumerate(devices):
        yield from _under(f"mig{index}", _mig_device(gpu, model, instance, ci))


def _mig_device(gpu: Gpu, model: Model, instance: Instance, ci: int) -> Lines:
    profile, slices = model.profile(instance.profile), instance.compute[ci]
    share = "" if slices == profile.compute_slices else f"{slices}c."
    yield "name", f"{gpu.name} MIG {share}{profile.name}"
    yield "uuid", mig_uuid(gpu, instance.gi, ci)
    yield "is_mig", True
    yield "gi", instance.gi
    yield "ci", ci
    yield "memory", profile.mem_mib * MIB, 0, instance.mem_used_bytes
    sms = profile.sms * slices // profile.compute_slices
    yield "attributes", sms, profile.compute_slices, slices, profile.mem_mib
    yield from _processes([each for each in gpu.processes if (each.gi, each.ci) == (instance.gi, ci)])
