"""The GPUs that the kernel knows of. Nothing here enters the driver, so nothing here hangs with it."""

from gpuctl.probe.files import link_name, names_in, read_text, rooted

_NVIDIA = "0x10de"
_VGA_CLASS = "0x0300"
_3D_CLASS = "0x0302"  # NVSwitches are bridges, 0x0680.


class Census:
    def __init__(self) -> None:
        self._classes: "dict[str, str]" = {}

    def take(self) -> "tuple[set[str], set[str]]":
        """The addresses that NVML should list, and those given to another driver, such as vfio-pci."""
        expected = set(names_in(rooted("/proc/driver/nvidia/gpus")))
        foreign = set()
        root = rooted("/sys/bus/pci/devices")
        for pci in names_in(root):
            folder = f"{root}/{pci}"
            if pci not in self._classes:
                is_nvidia = read_text(f"{folder}/vendor") == _NVIDIA
                self._classes[pci] = read_text(f"{folder}/class")[:6] if is_nvidia else ""
            if self._classes[pci] not in (_VGA_CLASS, _3D_CLASS) or link_name(f"{folder}/physfn"):
                continue
            driver = link_name(f"{folder}/driver")
            if driver not in (None, "nvidia"):
                foreign.add(pci)
            elif driver or self._classes[pci] == _3D_CLASS:  # An unbound display card is no lost GPU.
                expected.add(pci)
        return expected - foreign, foreign


def cuda_clients() -> str:
    """Changes when a CUDA program starts or ends: each opens /dev/nvidia-uvm, which monitors do not."""
    return read_text(rooted("/sys/module/nvidia_uvm/refcnt"))
