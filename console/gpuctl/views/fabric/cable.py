"""What InfiniBand's own tools said about a port's cable and switch."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from gpuctl.findings.fabric.error_limits import PORT_LIMITS
from gpuctl.model.port_detail import CableReport, Gauge, PortCounts, PortDetail, SwitchReport
from gpuctl.views import look, units
from gpuctl.views.pages.facts import Fact, Facts, aside, said, shown


def cable_facts(detail: PortDetail) -> RenderableType:
    facts: list[Fact] = []
    if (own := detail.addressed) and own.state.link_layer == "infiniband":
        facts += [("LID", shown(own.lid)), ("SM at LID", shown(own.sm_lid))]
    if detail.cable:
        facts += _cable(detail.cable)
    if detail.far_end:
        facts.append(("Far end", _far_end(detail.far_end)))
    if detail.switch:
        facts += _switch(detail.switch)
    return Group(Facts(facts), *(said(gap, look.FAINT) for gap in detail.gaps))


def _wrong(text: str) -> Text:
    return said(f"{look.SEVERITY_GLYPH['warning']} {text}", look.WARNING)


def _cable(cable: CableReport) -> Iterator[Fact]:
    yield (
        "Link",
        " ".join(filter(None, (cable.state, cable.speed, f"{cable.width}X" if cable.width else None)))
        or None,
    )
    yield "Cable", cable.kind
    yield "Part", " ".join(filter(None, (cable.vendor, cable.part))) or None
    yield "Serial", cable.serial
    yield "Faults", _wrong(", ".join(cable.faults)) if cable.faults else None
    yield "Module", _gauge(cable.temp_c, "°C")
    yield "Light in", _gauge(cable.rx_power_dbm, "dBm")
    yield "Light out", _gauge(cable.tx_power_dbm, "dBm")
    if cable.effective_ber is not None:
        raw = None if cable.raw_ber is None else f"({cable.raw_ber:g} before correction)"
        yield "Bit errors", aside(said(f"{cable.effective_ber:g}"), raw)
    yield "Link drops", None if cable.link_downs is None else units.whole(cable.link_downs)
    yield "mlxlink says", cable.advice


def _gauge(gauge: Gauge | None, unit: str) -> Text | None:
    if gauge is None:
        return None
    text = f"{', '.join(f'{value:g}' for value in gauge.values)} {unit}"
    allowed = None if gauge.low is None else f"({gauge.low:g} to {gauge.high:g})"
    return aside(said(text) if gauge.in_range else _wrong(text), allowed)


def _far_end(counts: PortCounts) -> str:
    """Errors in what this port sends show only at the switch."""
    judged = {name: count for name, count in counts.counters.items() if name in (*PORT_LIMITS, "link_downed")}
    raised = ", ".join(f"{name} {count:,}" for name, count in judged.items() if count)
    return raised or ("no errors counted" if judged else "it tells no error counters")


def _switch(switch: SwitchReport) -> Iterator[Fact]:
    yield "Switch", aside(shown(switch.product), switch.firmware and f"(firmware {switch.firmware})")
    yield "Up for", shown(switch.uptime_s, units.span)
    yield "Its heat", shown(switch.temp_c, units.celsius)
    speeds = f"({min(switch.fan_rpms):,} to {max(switch.fan_rpms):,} rpm)" if switch.fan_rpms else None
    if switch.fans_ok is not None:
        yield "Its fans", aside(said("ok") if switch.fans_ok else _wrong("error"), speeds)
    for supply in switch.supplies:
        drawn = None if supply.power_w is None else f"({units.watts(supply.power_w)})"
        yield supply.name, aside(_wrong(", ".join(supply.faults)) if supply.faults else said("ok"), drawn)
