"""What the kernel's own network stack sends and receives. RDMA goes round it."""

import os
import time

from gpuctl.probe.files import labelled, rooted, whole_number
from gpuctl.probe.rates import Meter


class IpTraffic:
    """Bonds, bridges and containers' interfaces would count the same bytes again, and have no device."""

    def __init__(self) -> None:
        self._physical: "dict[str, bool]" = {}
        self._meters: "dict[str, tuple[Meter, Meter]]" = {}

    def read(self) -> "dict[str, float | None]":
        try:
            with open(rooted("/proc/net/dev"), errors="replace") as file:
                table = labelled(file.read())
        except OSError:
            table = {}
        now = time.monotonic()
        self._physical = {
            name: self._physical[name] if name in self._physical else _has_device(name) for name in table
        }
        self._meters = {
            name: self._meters.get(name) or (Meter(), Meter()) for name in table if self._physical[name]
        }
        received, sent = [], []
        for name, (rx, tx) in self._meters.items():
            counts = table[name].split()
            if len(counts) > 8:
                received.append(rx.rate(whole_number(counts[0]), now))
                sent.append(tx.rate(whole_number(counts[8]), now))
        return {"ip_rx_bytes_per_s": total(received), "ip_tx_bytes_per_s": total(sent)}


def total(rates: "list[float | None]") -> "float | None":
    """Of those that are known, if any is."""
    known = [rate for rate in rates if rate is not None]
    return sum(known) if known else None


def _has_device(name: str) -> bool:
    return os.path.lexists(rooted(f"/sys/class/net/{name}/device"))
