"""Everything that a node's GPUs and driver are at one moment."""

import time
from typing import Literal
from uuid import NAMESPACE_DNS, uuid5

from msgspec import Struct, field

from tests.lab.hardware.models import MODELS, Model, Profile

# Neither is the index, as on real machines, so that a reader who takes one for another is caught.
MINORS = (2, 3, 0, 1, 6, 7, 4, 5)
MODULE_IDS = (7, 5, 6, 8, 1, 3, 4, 2)
BUSES = (0x19, 0x3B, 0x4C, 0x5D, 0x9B, 0xBB, 0xCB, 0xDB)


class Counter(Struct):
    """A count that runs at a steady rate on the machine's monotonic clock."""

    base: float = 0
    rate: float = 0
    since: float = 0

    def now(self) -> float:
        return self.base + self.rate * (time.monotonic() - self.since)

    def run_at(self, rate: float) -> None:
        self.base, self.rate, self.since = self.now(), rate, time.monotonic()


class Link(Struct):
    up: bool = True
    replay: int = 0
    recovery: int = 0
    crc: int = 0
    """Replays and CRC errors end with Hopper; the next three start with Blackwell."""
    recovery_failed: int = 0
    effective_errors: int = 0
    symbol_errors: int = 0


class Process(Struct):
    pid: int
    mem_used_bytes: int | None
    gi: int | None = None
    ci: int | None = None
    kind: Literal["compute", "graphics", "mps"] = "compute"


class Instance(Struct):
    """A MIG GPU instance."""

    gi: int
    profile: str
    start: int
    compute: list[int]
    """The slices of each of its compute instances, whose ids count from 0."""
    util_pct: float = 0
    mem_used_bytes: int = 0


class Gpu(Struct, kw_only=True):
    pci: str
    uuid: str
    name: str
    serial: str
    minor: int
    module_id: int
    presence: Literal["present", "lost", "unlisted", "off_bus"] = "present"
    persistence: bool = True
    util_pct: int = 0
    mem_util_pct: int = 0
    tensor_pct: float = 0
    mem_used_bytes: int = 0
    """Without the reserved memory."""
    temp_c: int = 31
    mem_temp_c: int = 37
    power_w: float
    power_limit_w: float | None
    sm_clock_mhz: int
    mem_clock_mhz: int | None
    clock_reasons: int = 0x1
    pcie_gen: int
    pcie_width: int = 16
    pcie_replays: int = 0
    ecc_enabled: bool = True
    corrected_volatile: int = 0
    uncorrected_volatile: int = 0
    corrected_aggregate: int = 0
    uncorrected_aggregate: int = 0
    sram_threshold_exceeded: bool = False
    remaps_corrected: int = 0
    remaps_uncorrected: int = 0
    remap_pending: bool = False
    remap_failed: bool = False
    retired_single_bit: int = 0
    retired_double_bit: int = 0
    retired_pending: bool = False
    recovery_action: int = 0
    """As NVML numbers it: 0 none, 1 reset, 2 reboot, 4 drain and reset..."""
    fabric_state: int = 3
    """0 unsupported, 1 not started, 2 in progress, 3 completed."""
    fabric_status: int = 0
    """An NVML return code."""
    links: list[Link]
    nvlink_tx: Counter = field(default_factory=Counter)
    nvlink_rx: Counter = field(default_factory=Counter)
    """In bytes, over all links."""
    mig_mode: bool = False
    mig_mode_pending: bool = False
    instances: list[Instance] = []
    processes: list[Process] = []
    field_errors: dict[int, int] = {}
    cured_by: Literal["reset", "reboot", "nothing"] = "reset"
    """The least that cures its curable faults. A lost GPU needs a reboot in any case."""


class Fault(Struct):
    kind: Literal["error", "hang", "delay"]
    call: str
    gpu: int | None
    value: float = 0


class State(Struct):
    name: str
    model_name: str
    driver: str
    gpus: list[Gpu]
    """By slot. A GPU keeps its slot whatever becomes of its index."""
    driver_loaded: bool = True
    privileged: bool | None = None
    """Whether NVML treats its callers as root. By default it asks who they are."""
    passthrough: bool = False
    """A virtual machine whose hypervisor refuses to reset a GPU."""
    faults: list[Fault] = []
    absent_calls: list[str] = []

    @property
    def model(self) -> Model:
        return MODELS[self.model_name]

    @property
    def branch(self) -> int:
        return int(self.driver.partition(".")[0])


def idle_gpu(node: str, model: Model, slot: int) -> Gpu:
    """The same node and slot always give the same identity."""
    identity = uuid5(NAMESPACE_DNS, f"{node}/{slot}")
    domain, place = divmod(slot, len(BUSES))
    return Gpu(
        pci=f"{domain:04x}:{BUSES[place]:02x}:00.0",
        uuid=f"GPU-{identity}",
        name=model.name,
        serial=f"165{identity.int % 10**10:010}",
        minor=domain * len(BUSES) + MINORS[place],
        module_id=MODULE_IDS[place] if model.nvlinks else 0,
        power_w=model.idle_w,
        power_limit_w=model.power_range_w[1] if model.power_range_w else None,
        sm_clock_mhz=model.sm_clocks_mhz[0],
        mem_clock_mhz=model.mem_clock_mhz,
        pcie_gen=model.pcie_gen,
        links=[Link() for _ in range(model.nvlinks)],
    )


def free_starts(gpu: Gpu, model: Model, profile: Profile) -> list[int]:
    """Where one more instance would fit. There is one set of media engines, for a single `+me`."""
    if profile.name.endswith("+me") and any(used.profile.endswith("+me") for used in gpu.instances):
        return []
    taken = {
        used.start + offset for used in gpu.instances for offset in range(model.profile(used.profile).size)
    }
    return [start for start in profile.starts if taken.isdisjoint(range(start, start + profile.size))]


def add_instance(gpu: Gpu, model: Model, wanted: str) -> Instance:
    """Places `3g.40gb`, or `3g.40gb:4` at that slice, with one compute instance that fills it."""
    name, _, place = wanted.partition(":")
    profile = model.profile(name)
    for start in free_starts(gpu, model, profile):
        if place in ("", str(start)):
            # Ids number the halves of halves: 0 is the whole GPU, 1 and 2 its halves, and so on.
            gi = (model.profiles[-1].size + start) // profile.size - 1
            gpu.instances.append(Instance(gi, name, start, [profile.compute_slices]))
            return gpu.instances[-1]
    raise ValueError(f"{wanted} does not fit on {gpu.pci}")


def mig_uuid(gpu: Gpu, gi: int, ci: int) -> str:
    return f"MIG-{uuid5(NAMESPACE_DNS, f'{gpu.uuid}/{gi}/{ci}')}"
