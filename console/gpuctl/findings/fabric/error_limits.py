"""How far each error counter may rise. Ports follow NVSentinel's limits, and NVLink's CRC errors DCGM's."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gpuctl.model.port import HOUR_S, MINUTE_S, Rises


class Limit(NamedTuple):
    most: int
    window_s: int

    @property
    def window(self) -> str:
        return "minute" if self.window_s == MINUTE_S else "hour"


_NEVER = Limit(0, HOUR_S)


def _each_second(count: int) -> Limit:
    return Limit(count * MINUTE_S, MINUTE_S)


PORT_LIMITS = {
    "symbol_error": Limit(120, HOUR_S),
    "local_link_integrity_errors": _NEVER,
    "excessive_buffer_overrun_errors": _NEVER,
    "rnr_nak_retry_err": _NEVER,
    "link_error_recovery": Limit(5, MINUTE_S),
    "port_rcv_errors": _each_second(10),
    "roce_slow_restart": _each_second(10),
    "port_xmit_discards": _each_second(100),
    "local_ack_timeout_err": _each_second(1),
    # EFA's and Ethernet's take the limit of the nearest counter above.
    "retrans_timeout_events": _each_second(1),
    "unresponsive_remote_events": _each_second(1),
    "rx_drops": _each_second(100),
    "rx_crc_errors": Limit(120, HOUR_S),
    "rx_errors": _each_second(10),
    "tx_errors": _each_second(10),
}
NVLINK_LIMITS = {
    "crc": _each_second(100),
    "replay": _each_second(100),
    "recovery": _NEVER,
    "recovery_failed": _NEVER,
    "effective": _each_second(1),
    "symbol": _each_second(1),
}
PCIE_LIMITS = {"nonfatal": _NEVER, "correctable": _each_second(1), "replays": _each_second(1)}


def excesses(rises: Rises, limits: Mapping[str, Limit]) -> Iterator[str]:
    """A count can pass its limit before the window is full, and then needs no more watching."""
    for name in rises.hour:
        if (limit := limits.get(name)) and (count := rises.within(limit.window_s).get(name, 0)) > limit.most:
            allowed = f"the limit is {limit.most:,}" if limit.most else "it should never rise"
            yield f"{name} rose by {count:,} within the last {limit.window}; {allowed}"
