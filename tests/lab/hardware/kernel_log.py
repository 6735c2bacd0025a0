"""A node's /dev/kmsg: a plain file of records in the kernel's format."""

import fcntl
import os
import re
import time
from pathlib import Path

from tests.lab.hardware.files import make_folder, publish, publish_unreadable

XID_DETAILS = {
    13: "Graphics SM Warp Exception on (GPC 7, TPC 7, SM 0): Illegal Instruction Parameter",
    31: "Ch 00000008, intr 00000000. MMU Fault: ENGINE GRAPHICS GPCCLIENT_T1_14 faulted @ 0x7f2f_cca58000. "
    "Fault is of type FAULT_PDE ACCESS_TYPE_VIRT_READ",
    48: "An uncorrectable double bit error (DBE) has been detected on GPU in the framebuffer at "
    "physAddr 0x12bac1c3e0 partition 2, subpartition 1.",
    63: "Row Remapper: New row (0x00000012bac1c3e0) marked for remapping, reset gpu to activate.",
    79: "GPU has fallen off the bus.",
    94: "Contained: SM (0x1). RST: No, D-RST: No",
    109: "Ch 00000008, errorString CTX SWITCH TIMEOUT, Info 0x58005",
    154: "GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)",
}

# First on the node's PATH, so that a reader turned away from dev/kmsg never reaches this machine's own log.
CLOSED_READERS = {
    "journalctl": "No journal files were opened due to insufficient permissions.",
    "dmesg": "dmesg: read kernel buffer failed: Operation not permitted",
}


class KernelLog:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._records = root / "hardware/kmsg"
        self._device = root / "dev/kmsg"

    def boot(self) -> None:
        """Starts a new, readable log."""
        for name, refusal in CLOSED_READERS.items():
            publish(self._root / "bin" / name, f"#!/bin/sh\necho '{refusal}' >&2\nexit 1\n", 0o755)
        publish(self._records, "")
        self.write(f"Linux version {os.uname().release}", level=5, age_s=time.monotonic())
        self.show()

    def write(self, text: str, level: int = 4, age_s: float = 0) -> None:
        """One record. Its time is on this machine's monotonic clock, and never before boot."""
        microseconds = max(0, int((time.monotonic() - age_s) * 1e6))
        escaped = "".join(
            chr(byte) if 32 <= byte < 127 and byte != ord("\\") else f"\\x{byte:02x}"
            for byte in text.encode()
        )
        with self._records.open("a+") as records:
            fcntl.flock(records, fcntl.LOCK_EX)
            records.seek(0)
            sequence = records.read().count("\n")
            records.write(f"{level},{sequence},{microseconds},-;{escaped}\n")

    def records(self) -> list[tuple[int, float, str]]:
        """The priority, seconds and text of each."""
        found = re.findall(r"^(\d+),\d+,(\d+),-;(.*)", self._records.read_text(), re.MULTILINE)
        return [
            (int(priority), int(at) / 1e6, text.encode().decode("unicode_escape").encode("latin-1").decode())
            for priority, at, text in found
        ]

    def xid(self, pci: str, uuid: str, code: int, detail: str | None, pid: int | None, age_s: float) -> None:
        address = f"PCI:{pci.removesuffix('.0')}"
        introduction = f"NVRM: GPU at {address}: {uuid}"
        if introduction not in self._records.read_text():
            self.write(introduction, age_s=age_s)
        culprit = "pid='<unknown>', name=<unknown>" if pid is None else f"pid={pid}, name=python"
        detail = detail or XID_DETAILS.get(code, "Ch 00000008")
        self.write(f"NVRM: Xid ({address}): {code}, {culprit}, {detail}", age_s=age_s)
        if code == 79:
            self.write(f"NVRM: GPU {pci}: GPU has fallen off the bus.", age_s=age_s)

    @property
    def hidden(self) -> bool:
        return self._device.is_socket()

    def hide(self) -> None:
        """Nobody can open it from now on. As with dmesg_restrict, a reader that has it open reads on."""
        publish_unreadable(self._device, 0o000)

    def show(self) -> None:
        make_folder(self._device.parent)
        self._device.unlink(missing_ok=True)
        self._device.hardlink_to(self._records)
