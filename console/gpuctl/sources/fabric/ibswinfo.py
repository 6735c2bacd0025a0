"""Reads `ibswinfo`, the only view of an unmanaged switch's power and fans."""

import re

from gpuctl.model.port_detail import PowerSupply, SwitchReport

_UPTIME = re.compile(r"(\d{1,5})d-(\d\d):(\d\d):(\d\d)")
_SUPPLY = re.compile(r"(PSU\d) status")
_SUPPLY_CHECKS = ("status", "DC power", "fan status")


def read_ibswinfo(text: str) -> SwitchReport | None:
    """`None` if the text is not its output."""
    fields: dict[str, str] = {}
    supplies: dict[str, dict[str, str]] = {}
    section = fields
    for line in text.splitlines():
        label, bar, value = (part.strip() for part in line.partition("|"))
        if not bar:
            section = fields  # A rule ends the power supplies, whose labels the switch has too.
        elif supply := _SUPPLY.fullmatch(label):
            section = supplies[supply[1]] = {"status": value}
        else:
            section[label] = value
    if not {"part number", "firmware version"} & fields.keys():
        return None
    rpms = (_whole(value) for label, value in fields.items() if label.startswith("fan#"))
    return SwitchReport(
        product=fields.get("product name"),
        serial=fields.get("serial number"),
        firmware=fields.get("firmware version"),
        uptime_s=_seconds(fields.get("uptime (d-h:m:s)", "")),
        temp_c=_whole(fields.get("temperature (C)", "")),
        fans_ok=fields["fan status"] == "OK" if "fan status" in fields else None,
        fan_rpms=tuple(rpm for rpm in rpms if rpm is not None),
        supplies=tuple(_supply(name, told) for name, told in supplies.items()),
    )


def _supply(name: str, told: dict[str, str]) -> PowerSupply:
    faults = tuple(f"{check} {told[check]}" for check in _SUPPLY_CHECKS if told.get(check, "OK") != "OK")
    return PowerSupply(name, faults, _whole(told.get("power (W)", "")))


def _whole(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else None


def _seconds(text: str) -> int | None:
    if not (uptime := _UPTIME.fullmatch(text)):
        return None
    days, hours, minutes, seconds = map(int, uptime.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
