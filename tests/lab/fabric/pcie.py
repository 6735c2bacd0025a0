"""Puts each GPU and its NIC under a PCIe switch, as sysfs shows an HGX board."""

import os
import struct
from pathlib import Path

from tests.lab.hardware.driver import pci_folder
from tests.lab.hardware.files import link, make_folder, publish

AER_TOTALS = {"correctable": "TOTAL_ERR_COR", "nonfatal": "TOTAL_ERR_NONFATAL", "fatal": "TOTAL_ERR_FATAL"}
SPEEDS = {3: "8.0 GT/s PCIe", 4: "16.0 GT/s PCIe", 5: "32.0 GT/s PCIe"}


class Tree:
    def __init__(self, root):
        self._root = root
        self.switch_ports = []

    def folder(self, address):
        return (self._root / "sys/bus/pci/devices" / address).resolve()

    def grow(self, families):
        """Each family is the addresses of devices that share a switch. They are moved under it."""
        moves = {}
        for family in families:
            bus = int(family[0][5:7], 16) - 4
            root_port = self._root / f"sys/devices/pci0000:{bus:02x}/0000:{bus:02x}:01.0"
            upstream = root_port / f"0000:{bus + 1:02x}:00.0"
            ports = [upstream / f"0000:{bus + 2:02x}:{slot:02x}.0" for slot in range(len(family))]
            for bridge in (root_port, upstream, *ports):
                publish(bridge / "class", "0x060400\n")
                publish(bridge / "numa_node", f"{bus >> 7}\n")
                link(self._root / "sys/bus/pci/devices" / bridge.name, bridge)
                _wire(bridge)
            self.switch_ports += ports
            moves |= {
                pci_folder(self._root, one): port / one for one, port in zip(family, ports, strict=True)
            }
        _move(self._root / "sys", moves)
        for folder in moves.values():
            _wire(folder)
        self.set_acs(None)

    def set_link(self, address, gen=5, width=16):
        publish(self.folder(address) / "current_link_speed", f"{SPEEDS[gen]}\n")
        publish(self.folder(address) / "current_link_width", f"{width}\n")

    def set_aer(self, address, kind, count):
        _aer(self.folder(address), kind, count)

    def set_acs(self, redirects):
        """`None` leaves the 64 bytes that the kernel shows to anyone but root."""
        space = bytearray(64 if redirects is None else 4096)
        if redirects is not None:
            struct.pack_into("<I", space, 0x100, 0x0001 | 2 << 16 | 0x170 << 20)  # AER, and then ACS.
            struct.pack_into("<IHH", space, 0x170, 0x000D | 1 << 16, 0x7F, 0x1D if redirects else 0)
        for port in self.switch_ports:
            publish(port / "config", bytes(space))


def _wire(folder):
    for which in ("current", "max"):
        publish(folder / f"{which}_link_speed", f"{SPEEDS[5]}\n")
        publish(folder / f"{which}_link_width", "16\n")
    for kind in AER_TOTALS:
        _aer(folder, kind, 0)


def _aer(folder, kind, count):
    first = "RxErr" if kind == "correctable" else "DLP"
    publish(folder / f"aer_dev_{kind}", f"{first} {count}\n{AER_TOTALS[kind]} {count}\n")


def _move(sys, moves):
    """Relative links into and out of the folders follow them."""

    def moved(path):
        return next(
            (new / path.relative_to(old) for old, new in moves.items() if path.is_relative_to(old)), path
        )

    names = (Path(top, name) for top, folders, files in os.walk(sys) for name in folders + files)
    links = {path: path.resolve() for path in names if os.path.islink(path)}
    for path in links:
        path.unlink()
    for old, new in moves.items():
        make_folder(new.parent)
        old.rename(new)
    for path, target in links.items():
        link(moved(path), moved(target))
