"""Reads `ibstat` and `ibstatus`."""

import re
from collections.abc import Iterator

from gpuctl.model.port import LinkLayer, LinkState, PortState
from gpuctl.model.port_detail import Addressed

_ADAPTER = re.compile(r"CA:? '([^']+)'")
_PORT = re.compile(r"Port (\d{1,3}):")
_STATUS_PORT = re.compile(r"Infiniband device '([^']+)' port (\d{1,3}) status:")
_RATE = re.compile(r"(\d{1,5}(?:\.\d)?)(?: Gb/sec \((\d{1,2})X)?")
_NUMBER = re.compile(r"0x[0-9a-f]{1,16}|0|[1-9]\d{0,9}")
_STATES: dict[str, LinkState] = {
    "active": "active", "initializing": "init", "init": "init", "armed": "init", "down": "down",
}  # fmt: skip
_LAYERS: dict[str, LinkLayer] = {"infiniband": "infiniband", "ethernet": "ethernet"}

Fields = dict[str, str]


def read_ibstat(text: str) -> list[Addressed]:
    """Either program's output. `ibstat` stops at a card that fails, so later ones may be absent."""
    return [_addressed(device, number, fields) for device, number, fields in list(_sections(text))]


def _sections(text: str) -> Iterator[tuple[str, int, Fields]]:
    """Each port's fields are filled in as the lines after its heading are read."""
    device = None
    adapter: Fields = {}
    fields: Fields = {}
    for line in map(str.strip, text.splitlines()):
        if heading := _ADAPTER.fullmatch(line):
            device, adapter = heading[1], (fields := {})
        elif (heading := _PORT.fullmatch(line)) and device:
            yield device, int(heading[1]), (fields := dict(adapter))
        elif heading := _STATUS_PORT.fullmatch(line):
            yield heading[1], int(heading[2]), (fields := {})
        else:
            label, _, value = line.partition(":")
            fields.setdefault(label.lower().replace("_", " "), value.strip())


def _addressed(device: str, number: int, fields: Fields) -> Addressed:
    def word(*labels: str) -> str:
        """`ACTIVE` from `4: ACTIVE`."""
        return next((fields[label].rpartition(": ")[2] for label in labels if label in fields), "")

    state, layer = _STATES.get(word("state").lower(), "unknown"), _LAYERS.get(word("link layer").lower())
    rate = None if state == "down" else _RATE.match(word("rate"))
    guid = (word("port guid").removeprefix("0x") or word("default gid").replace(":", ""))[-16:]
    port = PortState(
        device,
        number,
        layer,
        state,
        word("physical state", "phys state") or None,
        float(rate[1]) if rate else None,
        int(rate[2]) if rate and rate[2] else None,
        guid=guid if guid and layer == "infiniband" else None,
        firmware=word("firmware version") or None,
    )
    return Addressed(port, _lid(word("base lid")), _lid(word("sm lid")))


def _lid(text: str) -> int | None:
    """0 and 0xffff both mean that none is assigned."""
    lid = int(text, 0) if _NUMBER.fullmatch(text) else 0
    return lid if 0 < lid < 0xFFFF else None
