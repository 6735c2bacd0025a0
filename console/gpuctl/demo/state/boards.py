"""The kinds of server in the demo, with the figures that real ones report."""

from typing import Literal, NamedTuple

from gpuctl.model.mig.geometry import Geometry
from gpuctl.model.mig.models import MODELS


class Nic(NamedTuple):
    link_layer: Literal["infiniband", "ethernet"]
    gbps: int
    model: str
    firmware: str
    board_id: str


class Board(NamedTuple):
    """An eight-GPU server. Each GPU has a network port on the PCI bus after its own."""

    gres: str
    gpu_name: str
    architecture: str
    vbios: str
    buses: tuple[int, ...]
    module_ids: tuple[int, ...]
    mem_mib: int
    mig_mib: dict[int, int]
    """By memory slices."""
    pci_ids: tuple[str, str]
    """Of the device and its subsystem."""
    idle_w: int
    min_limit_w: int
    limit_w: int
    idle_mhz: int
    max_mhz: int
    mem_mhz: int
    max_operating_c: int
    slowdown_c: int
    pcie_gen: int
    nvlinks: int
    nvlink_bytes_per_s: int
    nvswitch_buses: tuple[int, ...]
    gpus_per_switch: int
    """That share a PCIe switch."""
    nic: Nic
    product: str
    base_w: int
    """What all but the GPUs draw, at rest."""
    cpus: int
    host_mem_mib: int

    @property
    def hopper(self) -> bool:
        """Hopper brought temperature margins, fabric registration and utilisation for MIG instances."""
        return self.architecture == "hopper"

    @property
    def roce(self) -> bool:
        return self.nic.link_layer == "ethernet"

    @property
    def geometry(self) -> Geometry:
        return MODELS[f"{self.gres}-80gb"].geometry


H100 = Board(
    gres="h100",
    gpu_name="NVIDIA H100 80GB HBM3",
    architecture="hopper",
    vbios="96.00.99.00.01",
    buses=(0x19, 0x3B, 0x4C, 0x5D, 0x9B, 0xBB, 0xCB, 0xDB),
    module_ids=(7, 5, 6, 8, 1, 3, 4, 2),
    mem_mib=81559,
    mig_mib={1: 9984, 2: 20096, 4: 40448, 8: 81024},
    pci_ids=("0x233010DE", "0x16C110DE"),
    idle_w=70,
    min_limit_w=200,
    limit_w=700,
    idle_mhz=345,
    max_mhz=1980,
    mem_mhz=2619,
    max_operating_c=87,
    slowdown_c=89,
    pcie_gen=5,
    nvlinks=18,
    nvlink_bytes_per_s=26_562_000_000,
    nvswitch_buses=(0x07, 0x08, 0x09, 0x0A),
    gpus_per_switch=1,
    nic=Nic("infiniband", 400, "MT4129", "28.43.2026", "MT_0000000838"),
    product="SYS-821GE-TNHR",
    base_w=1450,
    cpus=224,
    host_mem_mib=2_063_900,
)

A100 = Board(
    gres="a100",
    gpu_name="NVIDIA A100-SXM4-80GB",
    architecture="ampere",
    vbios="92.00.36.00.02",
    buses=(0x07, 0x0F, 0x47, 0x4E, 0x87, 0x90, 0xB7, 0xBD),
    module_ids=(4, 7, 0, 3, 6, 5, 2, 1),
    mem_mib=81920,
    mig_mib={1: 9728, 2: 19968, 4: 40192, 8: 80896},
    pci_ids=("0x20B210DE", "0x146310DE"),
    idle_w=62,
    min_limit_w=100,
    limit_w=400,
    idle_mhz=210,
    max_mhz=1410,
    mem_mhz=1593,
    max_operating_c=85,
    slowdown_c=89,
    pcie_gen=4,
    nvlinks=12,
    nvlink_bytes_per_s=25_000_000_000,
    nvswitch_buses=(0xC4, 0xC5, 0xC6, 0xC7, 0xC8, 0xC9),
    gpus_per_switch=2,
    nic=Nic("ethernet", 200, "MT4123", "20.43.2026", "MT_0000000223"),
    product="AS -4124GO-NART+",
    base_w=900,
    cpus=128,
    host_mem_mib=1_031_800,
)

KERNEL = "6.8.0-87-generic"
DRIVER = "580.105.08"
CUDA = "13.0"
PYTHON = "3.12.3"

GPUS_PER_NODE = 8
MIG_SLICES = 8

MigLayout = dict[int, str]
"""Profiles by their first slice."""

MIG_LAYOUTS: tuple[MigLayout, ...] = (
    dict.fromkeys(range(7), "1g.10gb"),
    {0: "2g.20gb", 2: "1g.10gb", 3: "1g.10gb", 4: "3g.40gb"},
    {0: "3g.40gb", 4: "3g.40gb"},
    {0: "2g.20gb", 2: "2g.20gb", 4: "2g.20gb", 6: "1g.10gb"},
    {0: "4g.40gb", 4: "2g.20gb", 6: "1g.10gb"},
    {0: "2g.20gb", 4: "3g.40gb"},
)


def pci_address(bus: int) -> str:
    return f"0000:{bus:02x}:00.0"
