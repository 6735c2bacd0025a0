"""Reads `mlxlink --json`: a port's link, and its cable or optical module."""

import re

import msgspec
from msgspec import Struct

from gpuctl.model.errors import SourceError
from gpuctl.model.port_detail import CableReport, Gauge

NO_ERRORS = 15e-255  # The smallest ratio that the card can state.
_FLAGS = (
    "Module FW Fault", "DataPath FW Fault", "Tx Fault [per lane]", "Tx LOS [per lane]", "Rx LOS [per lane]",
    "Tx CDR LOL [per lane]", "Rx CDR LOL [per lane]",
)  # fmt: skip
_NUMBER = r"-?\d{1,9}(?:\.\d{1,9})?"
_GAUGE = re.compile(rf"({_NUMBER}(?:,{_NUMBER})*)(?: \[({_NUMBER})\.\.({_NUMBER})\])?")
_RATIO = re.compile(r"\d{1,9}(?:\.\d{1,9})?(?:E-\d{1,3})?")


class _Status(Struct):
    code: int
    message: str = ""


class _Result(Struct):
    output: dict[str, dict[str, object]] = {}


class _Answer(Struct):
    status: _Status
    result: _Result | None = None


def read_mlxlink(text: str) -> CableReport:
    """Raises SourceError. Beside a failed status, whatever else it printed is not to be trusted."""
    try:
        answer = msgspec.json.decode(text.lstrip("\ufeff"), type=_Answer)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise SourceError("mlxlink's answer is not the JSON that it should be", "Update MFT") from None
    if answer.status.code or answer.result is None:
        raise SourceError(f"mlxlink failed: {answer.status.message[:200]}")
    fields = {name: _text(value) for part in answer.result.output.values() for name, value in part.items()}

    def told(name: str) -> str | None:
        return None if fields.get(name, "") in ("", "N/A") else fields[name]

    return CableReport(
        state=told("State"),
        speed=told("Speed"),
        width=_whole(r"(\d\d?)x", told("Width")),
        kind=told("Cable Type"),
        vendor=told("Vendor Name"),
        part=told("Vendor Part Number"),
        serial=told("Vendor Serial Number"),
        temp_c=_gauge(told("Temperature [C]")),
        rx_power_dbm=_gauge(told("Rx Power Current [dBm]")),
        tx_power_dbm=_gauge(told("Tx Power Current [dBm]")),
        raw_ber=_ratio(told("Raw Physical BER")),
        effective_ber=_ratio(told("Effective Physical BER")),
        link_downs=_whole(r"(\d{1,18})$", told("Link Down Counter")),
        faults=tuple(name.removesuffix(" [per lane]") for name in _FLAGS if "1" in fields.get(name, "")),
        advice=told("Recommendation"),
        pcie_gen=_whole(r"[\d.]+G-Gen (\d)", told("Link Speed Active (Enabled)")),
        pcie_width=_whole(r"(\d\d?)X", told("Link Width Active (Enabled)")),
    )


def _text(value: object) -> str:
    """A value for each lane comes as a list in some fields, and with commas in others."""
    if isinstance(value, dict) and isinstance(lanes := value.get("values"), list):
        return ",".join(lane for lane in lanes if isinstance(lane, str))
    return value.strip() if isinstance(value, str) else ""


def _whole(pattern: str, text: str | None) -> int | None:
    return int(found[1]) if (found := re.match(pattern, text or "")) else None


def _gauge(text: str | None) -> Gauge | None:
    if not (found := _GAUGE.fullmatch(text or "")):
        return None
    values = tuple(map(float, found[1].split(",")))
    return Gauge(values, float(found[2]), float(found[3])) if found[2] else Gauge(values)


def _ratio(text: str | None) -> float | None:
    if not text or not _RATIO.fullmatch(text):
        return None
    return 0.0 if float(text) <= NO_ERRORS else float(text)
