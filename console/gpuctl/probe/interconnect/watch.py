"""Reads the inside of the node on the slow beat, and on an errand: a sick device can block its readers."""

import os
import re
import time
from collections import defaultdict
from typing import TYPE_CHECKING

from gpuctl.probe.files import overlaid, read_text, rooted
from gpuctl.probe.host import confined
from gpuctl.probe.interconnect.pci import Bus
from gpuctl.probe.interconnect.programs import Daemon, answer, installed
from gpuctl.probe.interconnect.tally import Tally
from gpuctl.probe.lifetime import Errand
from gpuctl.probe.pace import Pace

if TYPE_CHECKING:
    from gpuctl.probe.interconnect.wire import Datapath, FabricManager, Interconnect, NvLinkRises, PciDevice
    from gpuctl.probe.wire import GpuState

SETTLE_S = 300.0
STUCK_S = 30.0
PEER_MEMORY_MODULES = ("nvidia_peermem", "nv_peer_mem", "efa_nv_peermem")
DATAPATH_PROGRAMS = ("tcpgpudmarxd", "fastrak_gpumem_manager", "mtest_fastrak_gpumem_manager")

_VERSION = re.compile(r"\d+\.\d+(?:\.\d+)?")


class InterconnectWatch:
    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._bus = Bus()
        self._gpus: "list[GpuState]" = []
        self._tallies: "dict[tuple[str, int | None], Tally]" = defaultdict(Tally)
        self._fabric_manager = Daemon("nv-fabricmanager")
        self._datapath_manager = Daemon(*DATAPATH_PROGRAMS)
        self._versions: "dict[float, str | None]" = {}
        self._confined = confined()
        self._virtual = " hypervisor" in read_text(rooted("/proc/cpuinfo"))
        self._latest: "tuple[float, Interconnect]" = (float("-inf"), {})
        self._errand = Errand(self._read_all)

    def read(self, patience: float, gpus: "list[GpuState]") -> "Interconnect":
        """Empty while a read is stuck, so that old facts do not pass for new."""
        self._gpus = gpus
        if self._pace.due(time.monotonic() - self._latest[0], self._pace.slow):
            self._errand.run(patience)
        at, facts = self._latest
        return facts if time.monotonic() - at < self._pace.slow + self._pace.beat + STUCK_S else {}

    def _read_all(self) -> None:
        began, driver = time.monotonic(), read_text(rooted("/proc/driver/nvidia/version"))
        devices = [self._tallied(device) for device in self._bus.read()]
        links = self._nvlink_rises()
        uptime = read_text(overlaid("/proc/uptime")).partition(".")[0]
        facts: "Interconnect" = {
            "devices": devices,
            "nvlink_rises": [link for link in links if link["rises"].get("hour")],
            "watched_s": min((link["rises"]["watched_s"] for link in links), default=0),
            "fabric_manager": self._manager(any(device["kind"] == "nvswitch" for device in devices)),
            "datapath": self._datapath() if self._bus.gvnics > 2 else None,
            "peermem": any(os.path.isdir(rooted(f"/sys/module/{name}")) for name in PEER_MEMORY_MODULES),
            "open_driver": "Open Kernel Module" in driver if driver else None,
            "virtual_machine": self._virtual,
            "settled": uptime.isdecimal() and int(uptime) >= SETTLE_S,
        }
        self._latest = (began, facts)

    def _tallied(self, device: "PciDevice") -> "PciDevice":
        counts = dict(device["errors"] or {})
        for gpu in self._gpus:
            replays = gpu.get("pcie_replays")
            if gpu["pci"] == device["pci"] and replays is not None:
                counts["replays"] = replays
        return {**device, "rises": self._tallies[device["pci"], None].add(counts, time.monotonic())}

    def _nvlink_rises(self) -> "list[NvLinkRises]":
        now = time.monotonic()
        return [
            {"pci": gpu["pci"], "link": link["link"], "rises": tally.add(link["errors"], now)}
            for gpu in self._gpus
            for link in gpu.get("nvlinks", ())
            if link.get("errors")
            for tally in [self._tallies[gpu["pci"], link["link"]]]
        ]

    def _manager(self, has_switches: bool) -> "FabricManager | None":
        program = installed("nv-fabricmanager")
        if not program and not has_switches:
            return None
        version = self._version(program) if program else None
        return {"running": self._running(self._fabric_manager), "version": version}

    def _version(self, program: str) -> "str | None":
        """It is asked again only after an upgrade."""
        try:
            changed = os.stat(program).st_ctime
        except OSError:
            return None
        if changed not in self._versions:
            found = _VERSION.search(answer(program, "--version") or "")
            self._versions = {changed: found.group() if found else None}
        return self._versions[changed]

    def _datapath(self) -> "Datapath":
        apertures: "int | None"
        try:
            apertures = len(os.listdir(rooted("/dev/aperture_devices")))
        except OSError as error:
            apertures = 0 if isinstance(error, FileNotFoundError) else None
        return {
            "manager_running": self._running(self._datapath_manager),
            "import_helper": os.path.exists(rooted("/dev/dmabuf_import_helper")),
            "apertures": apertures,
        }

    def _running(self, daemon: Daemon) -> "bool | None":
        """A container has a /proc of its own, so what it lacks may still run."""
        return daemon.running() or None if self._confined else daemon.running()
