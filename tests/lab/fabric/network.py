"""The network of one kind of node, in place of the two InfiniBand ports that it comes with."""

import shutil
import time
import zlib
from pathlib import Path

from tests.lab.fabric.pcie import Tree
from tests.lab.hardware.driver import add_pci_device
from tests.lab.hardware.files import link, make_folder, publish
from tests.lab.hardware.infiniband import Port
from tests.lab.hardware.state import BUSES

KINDS = ("infiniband", "roce", "ethernet", "efa", "a3-high", "a3-mega", "a3-ultra")
GVNIC_BUSES = {
    "a3-high": (6, 12, 134, 140),
    "a3-mega": (6, 7, 13, 14, 134, 135, 141, 142),
    "a3-ultra": (192,),
}
RATE = "400 Gb/sec (4X NDR)"
NO_SUCH_PID = 1 << 23
# A ConnectX card's pause counters. The file holds each direction's share in percent, and since when.
ETHTOOL = """\
#!/bin/sh
read -r rx tx since < "$GPUCTL_SYSROOT/run/pauses/$2" || exit 1
elapsed=$(( $(date +%s%6N) - since ))
echo "NIC statistics:
     rx_prio3_pause: 0
     rx_prio3_pause_duration: $(( elapsed * rx / 100 ))
     tx_prio3_pause: 0
     tx_prio3_pause_duration: $(( elapsed * tx / 100 ))"
"""
_MADE = (
    "sys/devices", "sys/bus/pci/devices", "sys/class/infiniband", "sys/class/net", "sys/class/dmi",
    "sys/module/nvidia_peermem", "run/pauses", "dev/aperture_devices", "dev/dmabuf_import_helper",
    "bin/ethtool", "bin/nv-fabricmanager", "proc/uptime", "proc/cpuinfo",
)  # fmt: skip


class Network:
    """Build it before a probe starts. `close` leaves the hardware as new."""

    def __init__(self, hardware, kind="infiniband", fabric_manager_pid=None):
        self._hardware, self._root = hardware, hardware.root
        self._pids = []
        self.tree = Tree(self._root)
        self.ports = []
        gpus = hardware.board.read().gpus
        self._remove("sys/class/infiniband")
        for port in hardware.ports:
            self._remove(f"sys/bus/pci/devices/{port.pci}", f"sys/devices/pci{port.pci[:7]}")
        if kind in ("infiniband", "roce", "efa", "a3-ultra"):
            self.ports = [self._add_rdma(kind, number) for number in range(len(gpus))]
        if kind.startswith("a3"):
            self._fit_a3(kind)
        else:
            self._add_ethernet("eno1", "0000:03:00.0", "ena" if kind == "efa" else "ice", 1500)
        if kind == "ethernet":
            self._set_carrier(self._add_ethernet("eno2", "0000:03:00.1", "ice", 1500), up=False)
        if kind in ("infiniband", "roce"):
            self.tree.grow([(gpu.pci, port.pci) for gpu, port in zip(gpus, self.ports, strict=True)])
            make_folder(self._root / "sys/module/nvidia_peermem")
        else:
            self._write(
                "proc/cpuinfo", "flags\t\t: fpu hypervisor" if kind != "ethernet" else "flags\t\t: fpu"
            )
        if kind == "efa":
            self._write_dmi("Amazon EC2", "p5.48xlarge")
        self._fit_nvswitches(fabric_manager_pid)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._remove(*_MADE, *(f"proc/{pid}" for pid in self._pids))
        self._hardware.reset()

    def flap(self, port, times):
        """It ends up, having been down between two of the probe's readings."""
        self.ports[port].set_counter("link_downed", times)

    def cut(self, port):
        self.ports[port].set_counter("link_downed", 1)
        self.ports[port].polling()

    def halve(self, port):
        self.ports[port].write("rate", "200 Gb/sec (2X NDR)")

    def pause(self, port, *, paused_pct=0, pausing_pct=0):
        self._write(
            f"run/pauses/{self.ports[port].netdev}", f"{paused_pct} {pausing_pct} {time.time_ns() // 1000}"
        )

    def set_mtu(self, interface, mtu):
        self._write(f"sys/class/net/{interface}/mtu", mtu)

    def remove_interface(self, name):
        device = (self._root / "sys/class/net" / name / "device").resolve()
        self._remove(f"sys/class/net/{name}", f"sys/bus/pci/devices/{device.name}")
        shutil.rmtree(device)

    def show_process(self, name, pid=None):
        """In the node's /proc. A real process is shown for as long as it lives."""
        shown = pid or NO_SUCH_PID + len(self._pids)
        self._pids.append(shown)
        if pid:
            link(self._root / f"proc/{pid}", Path(f"/proc/{pid}"))
        else:
            self._write(f"proc/{shown}/comm", name[:15])

    def _add_rdma(self, kind, number):
        port = Port(self._root, number, RATE)
        port.install()
        device = self.tree.folder(port.pci)
        if kind == "efa":
            shutil.rmtree(device / "net")
            shutil.rmtree(device / f"infiniband/{port.device}/ports/1/counters")
            self._bind(device, "efa")
            port.write("link_layer", "Unknown")
            port.write("rate", "100 Gb/sec (4X EDR)")
            for name in ("tx_bytes", "rx_bytes", "rx_drops", "retrans_timeout_events"):
                port.write(f"hw_counters/{name}", "0")
        elif kind == "infiniband":
            self._add_interface(device, port.netdev, 2044, link_type=32)
            port.write("gids/0", f"fe80:0000:0000:0000:{self.guid(number, ':')}")
        else:
            self._add_interface(device, port.netdev, 8896 if kind == "a3-ultra" else 9000)
            self._make_roce(port, number)
        return port

    def guid(self, port, separator=""):
        digits = f"946dae03{zlib.crc32(self._hardware.name.encode()) >> 8:06x}{port:02x}"
        return separator.join(digits[at : at + 4] for at in range(0, 16, 4))

    def _make_roce(self, port, number):
        port.write("link_layer", "Ethernet")
        link_local, mapped = (
            f"fe80:0000:0000:0000:{self.guid(number, ':')}",
            f"{'0000:' * 5}ffff:0a00:{number:02x}01",
        )
        for index, gid in enumerate((link_local, link_local, mapped, mapped)):
            port.write(f"gids/{index}", gid)
            port.write(f"gid_attrs/types/{index}", "RoCE v2" if index % 2 else "IB/RoCE v1")
        for name in ("rp_cnp_handled", "np_ecn_marked_roce_packets"):
            port.write(f"hw_counters/{name}", "0")
        publish(self._root / "bin/ethtool", ETHTOOL, 0o755)
        self._write(f"run/pauses/{port.netdev}", "0 0 0")

    def _add_ethernet(self, name, address, driver, mtu):
        device = add_pci_device(self._root, address, 0x1AE0 if driver == "gve" else 0x8086, 0x42, 0x020000)
        self._bind(device, driver)
        return self._add_interface(device, name, mtu)

    def _add_interface(self, device, name, mtu, link_type=1):
        folder = device / "net" / name
        files = {"type": link_type, "mtu": mtu, "dev_port": 0, "flags": "0x1003", "carrier_down_count": 1}
        files |= {
            f"statistics/{count}": 0 for count in ("tx_bytes", "rx_bytes", "rx_errors", "rx_crc_errors")
        }
        for file, text in files.items():
            publish(folder / file, f"{text}\n")
        self._set_carrier(folder, up=True)
        link(folder / "device", device)
        link(self._root / "sys/class/net" / name, folder)
        return folder

    @staticmethod
    def _set_carrier(folder, *, up):
        files = {"operstate": "up" if up else "down", "speed": 200_000 if up else -1}
        for file, text in (files | {"carrier": int(up), "carrier_up_count": int(up)}).items():
            publish(folder / file, f"{text}\n")

    def _fit_a3(self, kind):
        self._write_dmi("Google", "Google Compute Engine")
        mtu = 8896 if kind == "a3-ultra" else 8244
        self._add_ethernet("enp0s12", "0000:00:0c.0", "gve", mtu)
        for bus in GVNIC_BUSES[kind]:
            self._add_ethernet(f"enp{bus}s0", f"0000:{bus:02x}:00.0", "gve", mtu)
        if kind == "a3-mega":
            self._write("dev/dmabuf_import_helper", "")
            for bus in GVNIC_BUSES[kind]:
                make_folder(self._root / f"dev/aperture_devices/0000:{bus:02x}:00.1")
        if kind == "a3-ultra":
            self._hardware.set_model("h200")

    def _fit_nvswitches(self, pid):
        for number in range(4):
            add_pci_device(self._root, f"0000:{BUSES[-1] + 8 + number:02x}:00.0", 0x10DE, 0x22A3, 0x068000)
        says = f"Fabric Manager version is : {self._hardware.board.read().driver}"
        publish(self._root / "bin/nv-fabricmanager", f"#!/bin/sh\necho '{says}'\n", 0o755)
        self._write("proc/uptime", "864000.00 1.00")
        self._write("proc/1/comm", "systemd")
        self._pids.append(1)
        self.show_process("nv-fabricmanager", pid)

    def _bind(self, device, driver):
        make_folder(self._root / "sys/bus/pci/drivers" / driver)
        link(device / "driver", self._root / "sys/bus/pci/drivers" / driver)

    def _write_dmi(self, vendor, product):
        self._write("sys/class/dmi/id/sys_vendor", vendor)
        self._write("sys/class/dmi/id/product_name", product)

    def _write(self, path, text):
        publish(self._root / path, f"{text}\n")

    def _remove(self, *paths):
        for path in (self._root / path for path in paths):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
