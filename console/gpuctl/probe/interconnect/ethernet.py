"""A network card without RDMA, such as Google's gVNIC, from /sys/class/net."""

import os
from typing import TYPE_CHECKING

from gpuctl.probe.files import names_in, read_text, rooted, whole_number
from gpuctl.probe.interconnect.port import Port, carrier_counts, had_carrier, interface_facts, is_enabled

if TYPE_CHECKING:
    from gpuctl.probe.interconnect.wire import PortState

# Not `rx_dropped`, which also counts each frame of a protocol that nothing here speaks.
ERROR_COUNTERS: "dict[str, tuple[str, ...]]" = {
    "statistics": ("rx_errors", "rx_crc_errors", "rx_missed_errors", "tx_errors")
}
TRAFFIC_COUNTERS: "dict[str, tuple[tuple[str, int], ...]]" = {
    "tx_bytes_per_s": (("statistics/tx_bytes", 1),),
    "rx_bytes_per_s": (("statistics/rx_bytes", 1),),
}

_ARPHRD_ETHER = "1"


class EthernetPort(Port):
    traffic_counters = TRAFFIC_COUNTERS

    def __init__(self, name: str) -> None:
        folder = rooted(f"/sys/class/net/{name}")
        super().__init__(name, 1, folder, f"{folder}/device")

    def status(self) -> "tuple[str, str]":
        """`carrier` cannot be read while the interface is switched off."""
        return read_text(f"{self.folder}/operstate"), read_text(f"{self.folder}/carrier")

    def facts(self, state: str, phys_state: str) -> "PortState":
        up = phys_state == "1" and state in ("up", "unknown")
        megabits = whole_number(read_text(f"{self.folder}/speed")) if up else None
        return {
            **interface_facts(self.folder),
            "link_layer": "ethernet",
            "rdma": False,
            "state": "active" if up else "down" if state else "unknown",
            "phys_state": "LinkUp" if up else "NoCarrier" if is_enabled(self.folder) else "Disabled",
            "rate_gbps": megabits / 1000 if megabits and megabits < 1 << 31 else None,
            "counters": {**self.counters.counts(ERROR_COUNTERS), **carrier_counts(self.folder)},
            "was_up": had_carrier(self.folder),
        }


def plain_interfaces() -> "list[str]":
    """Wired, with a card of their own: no bridge, bond or RDMA port, nor the BMC's USB link."""
    root = rooted("/sys/class/net")
    return [
        name
        for name in names_in(root)
        if os.path.isdir(f"{root}/{name}/device")
        and read_text(f"{root}/{name}/type") == _ARPHRD_ETHER
        and not os.path.lexists(f"{root}/{name}/phy80211")
        and not names_in(f"{root}/{name}/device/infiniband")
        and "/usb" not in os.path.realpath(f"{root}/{name}/device")
    ]
