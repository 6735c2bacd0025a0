"""What the kernel and NVIDIA's module show of the GPUs without NVML: /proc/driver, /sys and /dev."""

import shutil
from pathlib import Path

from tests.lab.hardware.files import link, make_folder, publish
from tests.lab.hardware.state import Gpu, State

VERSION = """\
NVRM version: NVIDIA UNIX x86_64 Kernel Module  {0}  Fri May 31 09:35:42 UTC 2024
GCC version:  gcc version 12.2.0 (Debian 12.2.0-14) \n"""
OPEN_VERSION = """\
NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  {0}  Release Build  (dvs-builder@U22-I3-B10-02-5)  \
Wed Oct 29 22:29:53 UTC 2025
GCC version:  gcc version 12.2.0 (Debian 12.2.0-14) \n"""
INFORMATION = """\
Model: \t\t {name}
IRQ:   \t\t 16
GPU UUID: \t {uuid}
Video BIOS: \t {vbios}
Bus Type: \t PCIe
DMA Size: \t 52 bits
DMA Mask: \t 0xfffffffffffff
Bus Location: \t {pci}
Device Minor: \t {minor}
GPU Firmware: \t {driver}
GPU Excluded:\t No
"""
FIRST_OPEN_BRANCH = 570


def pci_folder(root: Path, address: str) -> Path:
    return root / "sys/devices" / f"pci{address[:7]}" / address


def add_pci_device(root: Path, address: str, vendor: int, device: int, kind: int) -> Path:
    folder = pci_folder(root, address)
    if not folder.is_dir() or (folder / "device").read_text() != f"0x{device:04x}\n":
        publish(folder / "vendor", f"0x{vendor:04x}\n")
        publish(folder / "device", f"0x{device:04x}\n")
        publish(folder / "class", f"0x{kind:06x}\n")
        publish(folder / "numa_node", f"{int(address[5:7], 16) >> 7}\n")
        link(root / "sys/bus/pci/devices" / address, folder)
    return folder


def write_driver_files(root: Path, state: State) -> None:
    for gpu in state.gpus:
        _write_gpu(root, state, gpu)
    if state.driver_loaded:
        version = OPEN_VERSION if state.branch >= FIRST_OPEN_BRANCH else VERSION
        _update(root / "proc/driver/nvidia/version", version.format(state.driver))
        _update(root / "sys/module/nvidia/version", f"{state.driver}\n")
        cuda_clients = sum(process.kind != "graphics" for gpu in state.gpus for process in gpu.processes)
        _update(root / "sys/module/nvidia_uvm/refcnt", f"{cuda_clients}\n")
        _update(root / "dev/nvidiactl", "")
    else:
        _remove(root / "proc/driver/nvidia")
        _remove(root / "sys/module")


def _write_gpu(root: Path, state: State, gpu: Gpu) -> None:
    entry = root / "proc/driver/nvidia/gpus" / gpu.pci
    if gpu.presence == "off_bus":
        (root / "sys/bus/pci/devices" / gpu.pci).unlink(missing_ok=True)
        _remove(pci_folder(root, gpu.pci))
        _remove(entry)
        return
    folder = add_pci_device(root, gpu.pci, 0x10DE, state.model.pci_device, 0x030200)
    if not state.driver_loaded:
        (folder / "driver").unlink(missing_ok=True)
        return
    make_folder(root / "sys/bus/pci/drivers/nvidia")
    link(folder / "driver", root / "sys/bus/pci/drivers/nvidia")
    _update(root / f"dev/nvidia{gpu.minor}", "")
    # The module keeps the entry of a GPU that it cannot start, with question marks for what it cannot ask.
    unlisted = gpu.presence == "unlisted"
    uuid = "GPU-????????-????-????-????-????????????" if unlisted else gpu.uuid
    vbios = "??.??.??.??.??" if unlisted else state.model.vbios.lower()
    facts = {"name": gpu.name, "pci": gpu.pci, "minor": gpu.minor, "driver": state.driver}
    _update(entry / "information", INFORMATION.format(uuid=uuid, vbios=vbios, **facts))


def _update(path: Path, text: str) -> None:
    """Leaves an unchanged file alone: a process may be holding it."""
    if not path.exists() or path.read_text() != text:
        publish(path, text)


def _remove(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)
