"""What is known about an RDMA port, apart from its traffic."""

from typing import Literal

from msgspec import Struct

LinkLayer = Literal["infiniband", "ethernet", "efa"]
LinkState = Literal["active", "init", "down", "unknown"]


class PortState(Struct, frozen=True):
    device: str
    port: int
    link_layer: LinkLayer | None = None
    state: LinkState = "unknown"
    phys_state: str | None = None
    """The kernel's word: `LinkUp`, `Polling`, `Disabled`."""
    rate_gbps: float | None = None
    """`None` on a port that is down, where sysfs still shows a meaningless rate."""
    width: int | None = None
    pci: str | None = None
    netdev: str | None = None
    virtual: bool = False
    """An SR-IOV virtual function."""
    counters: dict[str, int] = {}
    """Error counters by their sysfs names. One that cannot be read is absent."""

    @property
    def key(self) -> str:
        return f"{self.device}/{self.port}"
