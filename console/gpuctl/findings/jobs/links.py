"""The links over which a job's GPUs exchange data, and those that are slower than the job's others."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuctl.findings.fabric.pcie import link_text
from gpuctl.findings.jobs.watch import Watch, middle
from gpuctl.model.port import PortState
from gpuctl.model.seats import Seat


class Lag(NamedTuple):
    place: int
    """Among the job's seats."""
    cause: str
    evidence: str


def nics_of(seat: Seat) -> list[PortState]:
    """The RDMA ports behind the GPU's own PCIe switch, or all of them where that is not known."""
    inside = seat.node.report.interconnect
    ports = [port for port in seat.node.report.ports if port.rdma and not port.virtual]
    above = set(own.switches) if (own := inside.device(seat.state.pci)) else set()
    shared = [len(above.intersection(nic.switches)) if (nic := inside.device(p.pci)) else 0 for p in ports]
    return [port for port, count in zip(ports, shared, strict=True) if count == max(shared)]


def link_lags(watch: Watch, points: int) -> Iterator[Lag]:
    """A slow link holds all ranks back alike, so no reading gives it away. Only links in use count."""
    if middle(watch.gpu("nvlink_tx_bytes_per_s")[-1]) > watch.quiet:
        yield from _nvlinks(watch)
    if len(watch.nodes) > 1 and middle(watch.rdma_sent(points).max(axis=0)) > watch.quiet:
        yield from _pcie(watch)
        yield from _nics(watch)


def _nvlinks(watch: Watch) -> Iterator[Lag]:
    states = [[link.up for link in seat.state.nvlinks] for seat in watch.seats]
    up = np.array([links.count(True) for links in states], float)
    usual = middle(up)
    for place in np.flatnonzero(up < usual).tolist():
        if False in states[place]:
            yield Lag(place, "NVLink", f"{up[place]:.0f} NVLinks up, where the others have {usual:.0f}")


def _pcie(watch: Watch) -> Iterator[Lag]:
    """An idle GPU lowers its link's generation, so that counts only for one that is busy now."""
    gens, widths = watch.now("pcie_gen"), watch.now("pcie_width")
    best = np.array([seat.state.pcie_gen_max or np.nan for seat in watch.seats], float)
    busy = np.minimum(watch.now("util_pct"), watch.gpu("util_pct")[-1]) >= watch.limits.pcie_load_pct
    gen, width = float(middle(gens)), float(middle(widths))
    for place in np.flatnonzero(busy & ((widths < width) | (gens < np.minimum(gen, best)))).tolist():
        own = link_text(gens[place], widths[place])
        yield Lag(place, "PCIe", f"PCIe {own}, where the others have {link_text(gen, width)}")


def _nics(watch: Watch) -> Iterator[Lag]:
    """A port is compared with those of the same name: storage ports are often slower by design."""
    rates: dict[str, list[float]] = {}
    for node in watch.nodes:
        for port in node.report.ports:
            if port.rdma and port.rate_gbps:
                rates.setdefault(port.key, []).append(port.rate_gbps)
    usual = {key: sorted(seen)[len(seen) // 2] for key, seen in rates.items()}
    slow = {
        (node.name, port.key)
        for node in watch.nodes
        for port, row in zip(node.report.ports, node.rows.ports, strict=True)
        if port.rdma and port.rate_gbps and port.rate_gbps < usual[port.key] and _carries(watch, row)
    }
    names = {name for name, _ in slow}
    for place, seat in enumerate(watch.seats):
        for port in nics_of(seat) if seat.node.name in names else ():
            if (seat.node.name, port.key) in slow:
                words = f"{port.rate_gbps:g} Gb/s, where the others have {usual[port.key]:g}"
                yield Lag(place, "NIC", f"{port.device} at {words}")


def _carries(watch: Watch, row: int) -> bool:
    return bool(watch.history.port.means("tx_bytes_per_s", np.array([row]), 1)[0, 0] > watch.quiet)
