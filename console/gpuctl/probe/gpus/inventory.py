"""Every GPU that the node has or had, with what was last learned of each."""

from typing import TYPE_CHECKING, NamedTuple

from gpuctl.probe.nvml.session import Absence, Reading
from gpuctl.probe.rates import Meter

if TYPE_CHECKING:
    from gpuctl.probe.wire import GpuState, NvmlState, Process

_READINGS = (
    "util_pct", "mem_util_pct", "mem_used_bytes", "temp_c", "mem_temp_c", "temp_margin_c", "power_w",
    "sm_clock_mhz", "mem_clock_mhz", "clock_reasons", "pcie_gen", "pcie_width", "nvlink_tx_bytes_per_s",
    "nvlink_rx_bytes_per_s", "processes", "ecc", "remaps", "retired_pages", "recovery_action", "nvlinks",
    "fabric", "mig", "tensor_pct",
)  # fmt: skip


class Shown(NamedTuple):
    state: "GpuState"
    values: "dict[str, float | None]"
    mig_values: "list[dict[str, float | None]]"


class View(NamedTuple):
    """Handed to the main thread, and never altered."""

    nvml: "NvmlState"
    driver: "str | None"
    cuda: "str | None"
    gpus: "list[Shown]"
    clients: "list[Process]"
    remembered: "list[Process]"  # Last seen on GPUs that cannot be read now.
    read_at: "float | None"


class Row:
    """A GPU that cannot be read keeps its identity, and shows no reading and no health."""

    def __init__(self, pci: str) -> None:
        self.pci = pci
        self.identity: "GpuState" = {}
        self.health: "GpuState" = {}
        self.reading: "Reading | None" = None
        self.absence: "Absence | None" = Absence("unknown", "not read yet")
        self._meters: "dict[str, Meter]" = {}

    def record(self, reading: Reading) -> None:
        for name, count in reading.traffic.items():
            reading.values[name] = self._meters.setdefault(name, Meter()).rate(count, reading.at)
        self.reading, self.absence = reading, None

    def shown(self, taken_indices: "set[int | None]") -> Shown:
        if self.absence is None and self.reading:
            fast = self.reading.state
            gaps = {**self.identity["gaps"], **self.health["gaps"], **fast["gaps"]}
            state: "GpuState" = {**self.identity, **self.health, **fast, "gaps": gaps}
            return Shown(
                {**state, "pci": self.pci, "status": "ok"}, self.reading.values, self.reading.mig_values
            )

        assert self.absence is not None
        status, error, _ = self.absence
        gaps = dict.fromkeys(_READINGS, status) if status in ("lost", "hung") else {}
        state = {"status": status, "error": error, **self.identity, "pci": self.pci, "gaps": gaps}
        if state.get("index") in taken_indices:  # Later GPUs shift down when one vanishes.
            state["index"] = None
        return Shown(state, {}, [])


class Inventory:
    def __init__(self, partial: bool) -> None:
        self._partial = partial
        self.rows: "dict[str, Row]" = {}

    def row(self, pci: str) -> Row:
        if pci not in self.rows:
            self.rows[pci] = Row(pci)
        return self.rows[pci]

    def expect(self, expected: "set[str]", foreign: "set[str]") -> None:
        for pci in expected:
            self.row(pci)
        for pci in foreign:
            self.rows.pop(pci, None)

    def ordered(self) -> "list[Row]":
        return sorted(self.rows.values(), key=lambda row: (len(row.pci), row.pci))

    def mark_all(self, absence: Absence) -> None:
        """A GPU that is known to be lost stays lost."""
        for row in self.rows.values():
            if not (row.absence and row.absence.status == "lost"):
                row.absence = absence

    def view(self, nvml: "NvmlState", driver: "str | None", cuda: "str | None") -> View:
        rows = [row for row in self.ordered() if not self._out_of_sight(row)]
        taken = {row.identity.get("index") for row in rows if row.absence is None}
        clients: "list[Process]" = []
        remembered: "list[Process]" = []
        times = []
        for row in rows:
            if row.reading and row.absence:
                remembered += [
                    {**client, "pci": row.pci, "mem_used_bytes": None} for client in row.reading.clients
                ]
            elif row.reading:
                clients += [{**client, "pci": row.pci} for client in row.reading.clients]
                times.append(row.reading.at)
        gpus = [row.shown(taken) for row in rows]
        return View(nvml, driver, cuda, gpus, clients, remembered, min(times, default=None))

    def _out_of_sight(self, row: Row) -> bool:
        """Inside a job, a GPU that NVML has never shown belongs to another job."""
        return self._partial and row.reading is None and row.absence is not None and row.absence.hidden
