"""Reads `ibnetdiscover`, in its full form or with `--ports`: which switch each adapter is cabled to."""

import re

from msgspec import Struct

from gpuctl.model.place import Cable

_LINK = r"(?P<width>\d{1,2})x ?(?P<speed>\S+)"
_ADAPTER = re.compile(r'Ca\s+\d+\s+"[^"]*"\s+# "(.*)"')
_ADAPTER_PORT = re.compile(
    r'\[(?P<port>\d{1,3})\]\((?P<guid>[0-9a-f]{1,16})\)\s+"S-(?P<far_guid>[0-9a-f]+)"\[(?P<far_port>\d{1,3})\]'
    rf'[^#]*# lid \d+ lmc \d+ "(?P<switch>.*)" lid (?P<lid>\d{{1,5}}) {_LINK}'
)
_LISTED_PORT = re.compile(
    rf"CA +\d+ +(?P<port>\d{{1,3}}) 0x(?P<guid>[0-9a-f]{{1,16}}) +{_LINK} +- "
    r"SW +(?P<lid>\d{1,5}) +(?P<far_port>\d{1,3}) 0x(?P<far_guid>[0-9a-f]+) "
    r"\( '(?P<adapter>.*)' - '(?P<switch>.*)' \)"
)
_MANAGED = re.compile(r"MF\d+;([^:]+):.*")
MAX_LINE_CHARS = 512  # A description has at most 64.


class Attachment(Struct, frozen=True):
    guid: str
    """The adapter port's, as 16 hex digits."""
    adapter: str
    """Its description: often the host and the device, but also `HOST HCA-1` or only the vendor."""
    port: int
    width: int
    speed: str
    cable: Cable


def read_ibnetdiscover(text: str) -> list[Attachment]:
    links: list[tuple[str, re.Match[str]]] = []
    adapter = ""
    for line in text.splitlines():
        line = line.strip()[:MAX_LINE_CHARS]
        if heading := _ADAPTER.match(line):
            adapter = heading[1]
        elif link := _ADAPTER_PORT.match(line):
            links.append((adapter, link))
        elif link := _LISTED_PORT.match(line):
            links.append((link["adapter"], link))
    names = _switch_names({link["far_guid"]: link["switch"] for _, link in links})
    return [
        Attachment(
            link["guid"].zfill(16),
            adapter.strip(),
            int(link["port"]),
            int(link["width"]),
            link["speed"],
            Cable(names[link["far_guid"]], int(link["far_port"]), int(link["lid"]) or None),
        )
        for adapter, link in links
    ]


def _switch_names(descriptions: dict[str, str]) -> dict[str, str]:
    """By GUID. Unmanaged switches all bear their maker's name, so there the GUID tells them apart."""
    names = {guid: _MANAGED.sub(r"\1", text.strip()) for guid, text in descriptions.items()}
    taken = list(names.values())
    return {guid: name if name and taken.count(name) == 1 else f"0x{guid}" for guid, name in names.items()}
