"""What InfiniBand's own tools say about a port, its cable and its switch."""

from msgspec import Struct

from gpuctl.model.port import PortState


class Addressed(Struct, frozen=True):
    state: PortState
    lid: int | None = None
    sm_lid: int | None = None
    """The subnet manager's. Both are `None` until it has configured the port, and on Ethernet."""


class Gauge(Struct, frozen=True):
    """A value for each lane, or one in all, and the range that the module allows."""

    values: tuple[float, ...]
    low: float | None = None
    high: float | None = None

    @property
    def in_range(self) -> bool:
        return (
            self.low is None
            or self.high is None
            or self.low <= min(self.values) <= max(self.values) <= self.high
        )


class CableReport(Struct, frozen=True):
    state: str | None = None
    speed: str | None = None
    width: int | None = None
    kind: str | None = None
    vendor: str | None = None
    part: str | None = None
    serial: str | None = None
    temp_c: Gauge | None = None
    rx_power_dbm: Gauge | None = None
    tx_power_dbm: Gauge | None = None
    raw_ber: float | None = None
    effective_ber: float | None = None
    """The share of bits that are wrong after error correction."""
    link_downs: int | None = None
    faults: tuple[str, ...] = ()
    """The module's flags that are raised."""
    advice: str | None = None
    pcie_gen: int | None = None
    pcie_width: int | None = None


class PortCounts(Struct, frozen=True):
    lid: int
    port: int
    counters: dict[str, int] = {}
    """By their sysfs names where they have one. Data is in 4-byte words."""


class PowerSupply(Struct, frozen=True):
    name: str
    faults: tuple[str, ...] = ()
    power_w: int | None = None


class SwitchReport(Struct, frozen=True):
    product: str | None = None
    serial: str | None = None
    firmware: str | None = None
    uptime_s: int | None = None
    temp_c: int | None = None
    fans_ok: bool | None = None
    fan_rpms: tuple[int, ...] = ()
    supplies: tuple[PowerSupply, ...] = ()


class PortDetail(Struct, frozen=True):
    at: float
    addressed: Addressed | None = None
    cable: CableReport | None = None
    far_end: PortCounts | None = None
    switch: SwitchReport | None = None
    gaps: tuple[str, ...] = ()
    """For each tool that gave nothing, why."""
