"""An InfiniBand, RoCE or EFA port, from /sys/class/infiniband."""

import ipaddress
import os
import re
from typing import TYPE_CHECKING

from gpuctl.probe.files import link_name, names_in, read_text, rooted, whole_number
from gpuctl.probe.interconnect.port import Port, carrier_counts, had_carrier, interface_facts, is_enabled

if TYPE_CHECKING:
    from gpuctl.probe.interconnect.wire import Gid, PortState

ERROR_COUNTERS = {
    "counters": (
        "link_downed", "link_error_recovery", "symbol_error", "local_link_integrity_errors",
        "excessive_buffer_overrun_errors", "port_rcv_errors", "port_rcv_remote_physical_errors",
        "port_rcv_switch_relay_errors", "port_rcv_constraint_errors", "port_xmit_constraint_errors",
        "port_xmit_discards", "VL15_dropped",
    ),
    "hw_counters": (
        "rnr_nak_retry_err", "local_ack_timeout_err", "roce_slow_restart", "out_of_buffer", "out_of_sequence",
        "packet_seq_err", "rx_drops", "retrans_timeout_events", "unresponsive_remote_events",
    ),
}  # fmt: skip
TRAFFIC_COUNTERS: "dict[str, tuple[tuple[str, int], ...]]" = {
    "tx_bytes_per_s": (
        ("counters_ext/port_xmit_data_64", 4), ("counters/port_xmit_data", 4), ("hw_counters/tx_bytes", 1),
    ),
    "rx_bytes_per_s": (
        ("counters_ext/port_rcv_data_64", 4), ("counters/port_rcv_data", 4), ("hw_counters/rx_bytes", 1),
    ),
}  # fmt: skip
GIDS_READ = 16  # Of up to 256. The kernel fills the table from the start.

_STATES = {"ACTIVE": "active", "ACTIVE_DEFER": "active", "INIT": "init", "ARMED": "init", "DOWN": "down"}
_RATE = re.compile(r"(\d+(?:\.\d+)?) Gb/sec(?: \((\d+)X)?")
_GUID = re.compile(r"(?:[0-9a-f]{4}:){3}[0-9a-f]{4}$")


class RdmaPort(Port):
    traffic_counters = TRAFFIC_COUNTERS

    def __init__(self, name: str, number: int) -> None:
        self._adapter = rooted(f"/sys/class/infiniband/{name}")
        super().__init__(name, number, f"{self._adapter}/ports/{number}", f"{self._adapter}/device")

    def status(self) -> "tuple[str, str]":
        return self._word("state"), self._word("phys_state")

    def facts(self, state: str, phys_state: str) -> "PortState":
        rate = None if state == "DOWN" else _RATE.match(read_text(f"{self.folder}/rate"))
        layer = self._link_layer()
        interface = self._interface()
        facts: "PortState" = {
            "link_layer": layer,
            "state": _STATES.get(state, "unknown"),
            "phys_state": phys_state or None,
            "rate_gbps": (float(rate.group(1)) or None) if rate else None,
            "width": int(rate.group(2)) if rate and rate.group(2) else None,
            "netdev": None,
            "counters": self.counters.counts(ERROR_COUNTERS),
            "firmware": read_text(f"{self._adapter}/fw_ver")[:80] or None,
            "board_id": read_text(f"{self._adapter}/board_id")[:80] or None,
        }
        if interface:
            facts.update(interface_facts(interface))
            facts["counters"].update(carrier_counts(interface))
        if layer == "infiniband":
            guid = _GUID.search(read_text(f"{self.folder}/gids/0"))
            facts["guid"] = guid.group().replace(":", "") if guid else None
        elif layer == "ethernet":
            facts["gids"] = self._gids()
            facts["was_up"] = bool(interface and had_carrier(interface))
            # The driver says Disabled of a pulled cable too.
            if state == "DOWN" and interface and is_enabled(interface):
                facts["phys_state"] = "NoCarrier"
        return facts

    def _link_layer(self) -> "str | None":
        if link_name(f"{self.device}/driver") == "efa" or self.state["device"].startswith("efa"):
            return "efa"
        layer = self._word("link_layer").lower()
        return layer if layer in ("infiniband", "ethernet") else None

    def _interface(self) -> "str | None":
        """A partition or a VLAN is in the same folder as its parent, whose name is shorter."""
        for name in sorted(names_in(f"{self.device}/net"), key=len):
            folder = f"{self.device}/net/{name}"
            if (whole_number(read_text(f"{folder}/dev_port")) or 0) + 1 == self.state["port"]:
                return folder
        return None

    def _gids(self) -> "list[Gid] | None":
        if not os.path.isdir(f"{self.folder}/gid_attrs/types"):
            return None
        gids: "list[Gid]" = []
        for index in range(GIDS_READ):
            if read_text(f"{self.folder}/gid_attrs/types/{index}") != "RoCE v2":
                continue
            try:
                address = ipaddress.IPv6Address(read_text(f"{self.folder}/gids/{index}"))
            except ValueError:
                continue
            if not (address.is_link_local or address.is_unspecified):
                gids.append({"index": index, "address": str(address.ipv4_mapped or address)})
        return gids

    def _word(self, file: str) -> str:
        """`ACTIVE` from `4: ACTIVE`."""
        return read_text(f"{self.folder}/{file}").rpartition(": ")[2]
