"""Turns nvidia-smi's answer into what the probe would have reported."""

import re
from typing import NamedTuple, cast

from gpuctl.model.gpu import (
    Ecc,
    Fabric,
    FabricState,
    GpuState,
    GpuStatus,
    MigInstance,
    Process,
    RecoveryAction,
    RetiredPages,
    RowRemaps,
)
from gpuctl.model.inspection import UNTOLD
from gpuctl.model.readings import GPU, HOST, MIG, PORT, GpuReadings, HostReadings, MigReadings
from gpuctl.model.report import HostInfo, NodeReport, NvmlState
from gpuctl.sources.smi.answer import Answer, Card
from gpuctl.sources.smi.facts import NEEDS_RESET, Facts
from gpuctl.sources.smi.names import CLOCK_REASONS, ECC_PARTS, ECC_SPANS

_WHOLE_NUMBERS = (
    "index", "minor", "module_id", "mem_total_bytes", "sm_clock_max_mhz", "temp_slowdown_c", "pcie_gen_max",
    "pcie_width_max", "pcie_replays",
)  # fmt: skip
_ACTIONS: dict[str, RecoveryAction] = {
    "none": "none", "reset": "reset", "gpu reset": "reset", "reboot": "reboot", "node reboot": "reboot",
    "drain p2p": "drain_p2p", "drain and reset": "drain_and_reset",
}  # fmt: skip
_FABRIC_STATES: dict[str, FabricState] = {
    "not started": "not_started", "in progress": "in_progress", "completed": "completed",
}  # fmt: skip


class Seen(NamedTuple):
    report: NodeReport
    gpus: list[GpuReadings]
    migs: list[MigReadings]

    def sample(self, host: HostReadings, ports: int = 0) -> list[int | None]:
        """As a sink takes it. It never travels, so it is not rounded."""
        rows = ((HOST, [host]), (GPU, self.gpus), (MIG, self.migs), (PORT, [PORT.blank] * ports))
        values = [
            None if (value := getattr(one, name)) is None else value / reading.step
            for table, readings in rows
            for one in readings
            for name, reading in table.readings.items()
        ]
        return cast("list[int | None]", values)


def seen_in(answer: Answer) -> Seen:
    cards = {card.facts.pci or f"{UNTOLD}{place:03}": card for place, card in enumerate(answer.cards)}
    report = NodeReport(
        link="up",
        host=HostInfo(driver=answer.facts.version("driver"), cuda=answer.facts.version("cuda")),
        nvml=answer.failure or NvmlState("ok"),
        gpus=tuple(_state(pci, card) for pci, card in cards.items()),
        processes=tuple(
            Process(
                pid,
                pci,
                one.whole("gi"),
                one.whole("ci"),
                one.whole("mem_used_bytes"),
                command=one.text("command"),
            )
            for pci, card in cards.items()
            for one in card.processes
            if (pid := one.whole("pid"))
        ),
    )
    migs = [MigReadings(None, mig.whole("mem_used_bytes")) for card in cards.values() for mig in card.migs]
    return Seen(report, [_readings(card.facts) for card in cards.values()], migs)


def _readings(facts: Facts) -> GpuReadings:
    numbers = {name: facts.number(name) for name in GPU.readings}
    return GpuReadings(**{**numbers, "clock_reasons": _clock_reasons(facts)})


def _clock_reasons(facts: Facts) -> int | None:
    if re.fullmatch("0x[0-9A-Fa-f]{1,16}", mask := facts.get("clock_reasons", "")):
        return int(mask, 16) & 0xFFFF
    flags = {bit: flag for bit in CLOCK_REASONS if (flag := facts.flag(f"reason_{bit}")) is not None}
    return sum(bit for bit, flag in flags.items() if flag) if flags else None


def _state(pci: str, card: Card) -> GpuState:
    facts = card.facts
    status, error = _status(card)
    return GpuState(
        pci,
        status,
        error,
        uuid=facts.text("uuid"),
        name=facts.text("name"),
        serial=facts.text("serial"),
        vbios=facts.text("vbios"),
        architecture=(facts.text("architecture") or "").lower() or None,
        power_limit_w=facts.number("power_limit_w"),
        persistence=facts.flag("persistence"),
        ecc=_ecc(facts),
        remaps=_remaps(facts),
        retired_pages=_retired_pages(facts),
        recovery_action=_recovery_action(facts),
        nvlinks=tuple(card.links),
        fabric=_fabric(facts),
        mig_mode=bool(card.migs) or facts.flag("mig_mode"),
        mig_mode_pending=facts.flag("mig_mode_pending"),
        mig=tuple(_mig(place, mig) for place, mig in enumerate(card.migs)),
        gaps={
            name: cause for name in (*GPU.readings, *GpuState.__struct_fields__) if (cause := facts.gap(name))
        },
        **{name: facts.whole(name) for name in _WHOLE_NUMBERS},
    )


def _status(card: Card) -> tuple[GpuStatus, str | None]:
    """Healthy GPUs too answer a stray question with an error, but not the one for their temperature."""
    if card.facts.says("gpu is lost") or card.error == "GPU is lost":
        return "lost", "nvidia-smi says that it is lost"
    if card.error:
        return "unknown", f"nvidia-smi cannot open it: {card.error}"
    if card.facts.gap("temp_c") == "error":
        return "unknown", f"nvidia-smi gives {card.facts['temp_c']} for its temperature"
    return "ok", None


def _mig(place: int, facts: Facts) -> MigInstance:
    gi = facts.whole("gi")
    return MigInstance(
        facts.text("profile") or UNTOLD,
        -1 - place if gi is None else gi,
        facts.whole("ci"),
        facts.text("uuid"),
        mem_total_bytes=facts.whole("mem_total_bytes"),
    )


def _ecc(facts: Facts) -> Ecc | None:
    counts = {f"{kind}_{span}": _ecc_count(facts, kind, span) for kind in ECC_PARTS for span in ECC_SPANS}
    ecc = Ecc(facts.flag("ecc"), sram_threshold_exceeded=facts.flag("sram_threshold_exceeded"), **counts)
    return None if ecc == Ecc() else ecc


def _ecc_count(facts: Facts, kind: str, span: str) -> int | None:
    if (total := facts.whole(f"{kind}_{span}")) is not None:
        return total
    parts = [count for part in ECC_PARTS[kind] if (count := facts.whole(f"{part}_{span}")) is not None]
    return sum(parts) if parts else None


def _remaps(facts: Facts) -> RowRemaps | None:
    """A flag that is raised is reported even without its counts."""
    counts = facts.whole("rows_corrected"), facts.whole("rows_uncorrected")
    flags = facts.flag("rows_pending"), facts.flag("rows_failed")
    if None in (*counts, *flags) and not any(flags):
        return None
    return RowRemaps(counts[0] or 0, counts[1] or 0, bool(flags[0]), bool(flags[1]))


def _retired_pages(facts: Facts) -> RetiredPages | None:
    counts = facts.whole("pages_single_bit"), facts.whole("pages_double_bit")
    pending = facts.flag("pages_pending")
    if None in counts and not pending:
        return None
    return RetiredPages(counts[0] or 0, counts[1] or 0, bool(pending))


def _recovery_action(facts: Facts) -> RecoveryAction | None:
    if action := facts.text("recovery_action"):
        return _ACTIONS.get(action.lower(), "other")
    if facts.flag("reset_required") or facts.says(NEEDS_RESET):
        return "reset"
    return "drain_and_reset" if facts.flag("drain_and_reset") else None


def _fabric(facts: Facts) -> Fabric | None:
    state, status = _FABRIC_STATES.get(facts.get("fabric_state", "").lower()), facts.text("fabric_status")
    failed = state == "completed" and not "success".startswith((status or "").lower())
    return Fabric(state, status if failed else None) if state else None
