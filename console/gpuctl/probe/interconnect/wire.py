"""The nested objects of the `ports` and `interconnect` frames. Imported only under TYPE_CHECKING."""

from typing import TypedDict


class Rises(TypedDict, total=False):
    watched_s: int
    minute: dict[str, int]
    hour: dict[str, int]


class Gid(TypedDict):
    index: int
    address: str


class PortState(TypedDict, total=False):
    device: str
    port: int
    link_layer: str | None
    state: str
    phys_state: str | None
    rate_gbps: float | None
    width: int | None
    pci: str | None
    netdev: str | None
    virtual: bool
    counters: dict[str, int]
    rises: Rises
    rdma: bool
    was_up: bool
    netdev_up: bool | None
    mtu: int | None
    guid: str | None
    gids: list[Gid] | None
    driver: str | None
    firmware: str | None
    board_id: str | None
    pause_gap: str | None


class PciDevice(TypedDict, total=False):
    pci: str
    kind: str
    numa: int | None
    root: str | None
    switches: list[str]
    gen: int | None
    width: int | None
    gen_max: int | None
    width_max: int | None
    errors: dict[str, int] | None
    rises: Rises
    acs: bool | None
    translated: bool | None


class NvLinkRises(TypedDict):
    pci: str
    link: int
    rises: Rises


class FabricManager(TypedDict):
    running: bool | None
    version: str | None


class Datapath(TypedDict):
    manager_running: bool | None
    import_helper: bool
    apertures: int | None


class Interconnect(TypedDict, total=False):
    devices: list[PciDevice]
    nvlink_rises: list[NvLinkRises]
    watched_s: int
    fabric_manager: FabricManager | None
    datapath: Datapath | None
    peermem: bool | None
    open_driver: bool | None
    virtual_machine: bool
    settled: bool
