"""What each fact is called in nvidia-smi's XML, in its `-q` text and in its CSV.

Names change between drivers while the schema's version stays, so a fact goes by whichever is there. Where
several are, the first that has a value wins. A path's steps are joined by `/`, in lower case.
"""

_XML_PCIE, _TEXT_PCIE = "pci/pci_gpu_link_info", "pci/gpu link info"

CLOCK_REASONS = {
    0x1: ("gpu_idle", "idle"),
    0x2: ("applications_clocks_setting", "applications clocks setting"),
    0x4: ("sw_power_cap", "sw power cap"),
    0x8: ("hw_slowdown", "hw slowdown"),
    0x10: ("sync_boost", "sync boost"),
    0x20: ("sw_thermal_slowdown", "sw thermal slowdown"),
    0x40: ("hw_thermal_slowdown", "hw thermal slowdown"),
    0x80: ("hw_power_brake_slowdown", "hw power brake slowdown"),
    0x100: ("display_clocks_setting", "display clock setting"),
}
ECC_PARTS = {
    "corrected": ("sram_correctable", "dram_correctable"),
    "uncorrected": (
        "sram_uncorrectable", "sram_uncorrectable_parity", "sram_uncorrectable_secded", "dram_uncorrectable",
    ),
}  # fmt: skip
ECC_SPANS = ("volatile", "aggregate")

# fmt: off
NAMES: dict[str, tuple[str, ...]] = {
    "driver": ("kmd_version", "kmd version", "driver_version", "driver version"),
    "cuda": ("cuda_umd_version", "cuda umd version", "cuda_version", "cuda version"),
    "count": ("attached_gpus", "attached gpus", "count"),
    "timestamp": ("timestamp",),
    "pci": ("pci/pci_bus_id", "pci/bus id", "pci.bus_id", "gpu_bus_id"),
    "index": ("index",),
    "uuid": ("uuid", "gpu uuid", "gpu_uuid"),
    "name": ("product_name", "product name", "name", "gpu_name"),
    "architecture": ("product_architecture", "product architecture"),
    "minor": ("minor_number", "minor number"),
    "serial": ("serial", "serial number", "gpu_serial"),
    "module_id": (
        "platforminfo/module_id", "gpu_module_id", "platform info/module id", "module id",
        "platform.module_id",
    ),
    "vbios": ("vbios_version", "vbios version"),
    "persistence": ("persistence_mode", "persistence mode"),
    "recovery_action": ("gpu_recovery_action", "gpu recovery action"),
    "reset_required": (
        "gpu_reset_status/reset_required", "gpu reset status/reset required", "reset_status.reset_required",
    ),
    "drain_and_reset": (
        "gpu_reset_status/drain_and_reset_recommended", "gpu reset status/drain and reset recommended",
        "reset_status.drain_and_reset_recommended",
    ),
    "mig_mode": ("mig_mode/current_mig", "mig mode/current", "mig.mode.current"),
    "mig_mode_pending": ("mig_mode/pending_mig", "mig mode/pending", "mig.mode.pending"),
    "mem_total_bytes": (
        "fb_memory_usage/total", "fb memory usage/total", "shared fb memory usage/total", "memory.total",
    ),
    "mem_used_bytes": (
        "fb_memory_usage/used", "fb memory usage/used", "shared fb memory usage/used", "memory.used",
        "used_memory", "used gpu memory", "used_gpu_memory",
    ),
    "util_pct": ("utilization/gpu_util", "utilization/gpu", "utilization.gpu"),
    "mem_util_pct": ("utilization/memory_util", "utilization/memory", "utilization.memory"),
    "temp_c": ("temperature/gpu_temp", "temperature/gpu current temp", "temperature.gpu"),
    "mem_temp_c": ("temperature/memory_temp", "temperature/memory current temp", "temperature.memory"),
    "temp_margin_c": (
        "temperature/gpu_temp_tlimit", "temperature/gpu t.limit temp", "temperature/gpu current t.limit temp",
        "temperature.gpu.tlimit",
    ),
    "temp_slowdown_c": ("temperature/gpu_temp_slow_threshold", "temperature/gpu slowdown temp"),
    "power_w": (
        "gpu_power_readings/average_power_draw", "gpu_power_readings/power_draw",
        "gpu_power_readings/instant_power_draw", "power_readings/power_draw",
        "gpu power readings/average power draw", "gpu power readings/power draw",
        "gpu power readings/instantaneous power draw", "power readings/power draw",
        "power.draw.average", "power.draw", "power.draw.instant",
    ),
    "power_limit_w": (
        "gpu_power_readings/current_power_limit",
        "gpu_power_readings/gpu_ceiling_power_limit/current_power_limit",
        "power_readings/enforced_power_limit", "power_readings/power_limit",
        "gpu power readings/current power limit",
        "gpu power readings/gpu ceiling power limit/current power limit",
        "power readings/enforced power limit", "power readings/power limit",
        "enforced.power.limit", "power.limit",
    ),
    "sm_clock_mhz": ("clocks/sm_clock", "clocks/sm", "clocks.current.sm", "clocks.sm"),
    "mem_clock_mhz": ("clocks/mem_clock", "clocks/memory", "clocks.current.memory", "clocks.mem"),
    "sm_clock_max_mhz": ("max_clocks/sm_clock", "max clocks/sm", "clocks.max.sm"),
    "clock_reasons": ("clocks_event_reasons.active", "clocks_throttle_reasons.active"),
    "pcie_gen": (
        f"{_XML_PCIE}/pcie_gen/current_link_gen", f"{_TEXT_PCIE}/pcie generation/current",
        "pcie.link.gen.current", "pcie.link.gen.gpucurrent",
    ),
    "pcie_gen_max": (
        f"{_XML_PCIE}/pcie_gen/max_link_gen", f"{_TEXT_PCIE}/pcie generation/max", "pcie.link.gen.max",
    ),
    "pcie_width": (
        f"{_XML_PCIE}/link_widths/current_link_width", f"{_TEXT_PCIE}/link width/current",
        "pcie.link.width.current",
    ),
    "pcie_width_max": (
        f"{_XML_PCIE}/link_widths/max_link_width", f"{_TEXT_PCIE}/link width/max", "pcie.link.width.max",
    ),
    "pcie_replays": ("pci/replay_counter", "pci/replays since reset"),
    "ecc": ("ecc_mode/current_ecc", "ecc mode/current", "ecc.mode.current"),
    "sram_threshold_exceeded": (
        "ecc_errors/aggregate/sram_threshold_exceeded", "ecc errors/aggregate/sram threshold exceeded",
        "ecc.errors.uncorrected.aggregate.sram.thresholdexceeded",
    ),
    "rows_corrected": (
        "remapped_rows/remapped_row_corr", "remapped rows/correctable error", "remapped_rows.correctable",
    ),
    "rows_uncorrected": (
        "remapped_rows/remapped_row_unc", "remapped rows/uncorrectable error", "remapped_rows.uncorrectable",
    ),
    "rows_pending": ("remapped_rows/remapped_row_pending", "remapped rows/pending", "remapped_rows.pending"),
    "rows_failed": (
        "remapped_rows/remapped_row_failure", "remapped rows/remapping failure occurred",
        "remapped_rows.failure",
    ),
    "pages_single_bit": (
        "retired_pages/multiple_single_bit_retirement/retired_count", "retired pages/single bit ecc",
        "retired_pages.single_bit_ecc.count", "retired_pages.sbe",
    ),
    "pages_double_bit": (
        "retired_pages/double_bit_retirement/retired_count", "retired pages/double bit ecc",
        "retired_pages.double_bit.count", "retired_pages.dbe",
    ),
    "pages_pending": (
        "retired_pages/pending_retirement", "retired_pages/pending_blacklist",
        "retired pages/pending page blacklist", "retired pages/pending", "retired_pages.pending",
    ),
    "fabric_state": ("fabric/state", "fabric.state"),
    "fabric_status": ("fabric/status", "fabric.status"),
    "fabric_health": ("fabric/health/summary", "fabric.health.summary"),
    "fabric_bandwidth": ("fabric/health/bandwidth", "fabric.health.bandwidth"),
    "fabric_route_unhealthy": (
        "fabric/health/route_unhealthy", "fabric/health/route unhealthy", "fabric.health.route_unhealthy",
    ),
    "channel_repair_pending": ("ecc_errors/channel_repair_pending", "ecc errors/channel repair pending"),
    "tpc_repair_pending": ("ecc_errors/tpc_repair_pending", "ecc errors/tpc repair pending"),
    "unrepairable_memory": ("ecc_errors/unrepairable_memory", "ecc errors/unrepairable memory"),
    # Of a MIG device or a process.
    "gi": ("gpu_instance_id", "gpu instance id"),
    "ci": ("compute_instance_id", "compute instance id"),
    "pid": ("pid", "process id"),
    "command": ("process_name",),
}
# fmt: on

for _bit, (_tag, _label) in CLOCK_REASONS.items():
    NAMES[f"reason_{_bit}"] = tuple(
        name
        for word in ("event", "throttle")
        for name in (
            f"clocks_{word}_reasons/clocks_{word}_reason_{_tag}",
            f"clocks {word} reasons/{_label}",
            f"clocks_{word}_reasons.{_tag}",
        )
    )
for _span in ECC_SPANS:
    for _kind, _bits in (("corrected", "single"), ("uncorrected", "double")):
        NAMES[f"{_kind}_{_span}"] = (
            f"ecc_errors/{_span}/{_bits}_bit/total",
            f"ecc errors/{_span}/{_bits} bit/total",
            f"ecc.errors.{_kind}.{_span}.total",
        )
        for _part in ECC_PARTS[_kind]:
            _label = _part.replace("_", " ").replace("secded", "sec-ded")
            NAMES[f"{_part}_{_span}"] = (f"ecc_errors/{_span}/{_part}", f"ecc errors/{_span}/{_label}")

FACT_OF = {name: fact for fact, names in NAMES.items() for name in names}
