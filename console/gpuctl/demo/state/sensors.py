"""The fast readings of the whole fleet, worked out in arrays from what each device is running."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from gpuctl.demo.state.boards import GPUS_PER_NODE, MIG_SLICES
from gpuctl.demo.state.machine import CLOGGED_PACE, SPIN_POWER, Load, Machine
from gpuctl.demo.state.storage import READ_BYTES_PER_S
from gpuctl.model.readings import GPU, HOST, MIB, MIG, PORT, Array, ReadingTable

RESOLUTION_S = 0.25
_THERMAL_LAG_S = 5.0
_AIR_LAG_S = 12.0
_LOADING_S = 4.0  # A new process fills its memory before it computes.
_MIG_OVERHEAD_BYTES = 72 * MIB  # Empty instances show a little memory in use.
_IDLE, _POWER_CAP, _SOFTWARE_THERMAL, _THERMAL_SLOWDOWN = 0x1, 0x4, 0x20, 0x8 | 0x20 | 0x40

_FIGURES = (
    "idle_w", "limit_w", "idle_mhz", "max_mhz", "mem_mhz", "max_operating_c", "slowdown_c", "pcie_gen",
    "nvlinks", "nvlink_bytes_per_s", "roce", "base_w", "hopper", "cpus", "host_mem_mib",
)  # fmt: skip


class Readings(NamedTuple):
    """In the columns of the model's tables, with NaN where the hardware has no answer."""

    host: Array
    gpu: Array
    mig: Array
    """A row for each device, of which only the MIG instances' mean anything."""
    port: Array


class _Activity(NamedTuple):
    """Shares of the limit, for each device or each GPU."""

    util: Array
    power: Array
    nvlink: Array
    fabric: Array


class Sensors:
    """A machine's rows are together: GPUs and ports from `GPUS_PER_NODE` times its place in the fleet."""

    def __init__(self, machines: Sequence[Machine], seed: int) -> None:
        self._machines = machines
        self._seed = seed
        self._lay_out()
        self._board = {
            name: np.repeat([float(getattr(machine.board, name)) for machine in machines], GPUS_PER_NODE)
            for name in _FIGURES
        }
        count = len(machines) * GPUS_PER_NODE
        self._lost, self._badly_cooled, self._clogged = np.zeros((3, count), dtype=bool)
        self._port_gbps = np.zeros(count)
        self._nic_gbps = np.repeat([machine.board.nic.gbps for machine in machines], GPUS_PER_NODE)
        self._booted_at, self._warmer_air_c, self._inlet_c = np.zeros((3, len(machines)))
        self._limit_w = np.zeros(count)

        # No two chips leak alike, and those at the back of a chassis breathe warmer air.
        rng = np.random.default_rng(seed)
        self._leakage = rng.normal(1, 0.018, count)
        self._usual_inlet_c = rng.normal(23, 0.9, len(machines))
        self._rise_c = rng.normal(42, 1.8, count) + 5 * (np.arange(count) % 2)
        self._host_mem_share = rng.uniform(0.7, 0.85, len(machines))

        self._temp_c = np.zeros(count)
        self._at = -math.inf
        self._latest: Readings | None = None

    def read(self, now: float, place: int) -> Readings:
        """The fleet's readings, true to the latest change of the machine at `place`."""
        at = now - now % RESOLUTION_S
        if self._latest is None or at > self._at or self._revisions[place] != self._machines[place].revision:
            self._copy_changes()
            self._latest = self._measure(max(at, self._at))
        return self._latest

    def _lay_out(self) -> None:
        """A row for each device, which a new MIG layout changes."""
        machines = self._machines
        self._devices = [machine.devices for machine in machines]
        self._revisions = [-1] * len(machines)
        self.first_device = [0, *accumulate(len(machine.devices) for machine in machines)]
        devices = [(place, device) for place, machine in enumerate(machines) for device in machine.devices]
        self._gpu_of = np.array([place * GPUS_PER_NODE + device.gpu for place, device in devices])
        self._share = np.array([((d.mig and d.mig.size) or MIG_SLICES) / MIG_SLICES for _, d in devices])
        self._mem_bytes = np.array([device.mem_bytes for _, device in devices], dtype=float)
        self._loads = np.zeros(len(devices), dtype=[(name, float) for name in Load._fields])

    def _copy_changes(self) -> None:
        if any(was is not now.devices for was, now in zip(self._devices, self._machines, strict=True)):
            self._lay_out()
        idle = Load()
        for place, machine in enumerate(self._machines):
            if self._revisions[place] == machine.revision:
                continue
            self._revisions[place] = machine.revision
            tasks = map(machine.tasks.get, range(len(machine.devices)))
            devices = slice(self.first_device[place], self.first_device[place + 1])
            self._loads[devices] = [task.load if task else idle for task in tasks]
            rows = slice(place * GPUS_PER_NODE, (place + 1) * GPUS_PER_NODE)
            self._lost[rows] = [gpu.status != "ok" for gpu in machine.gpus]
            self._limit_w[rows] = [gpu.power_limit_w or 0 for gpu in machine.gpus]
            self._badly_cooled[rows] = [gpu in machine.badly_cooled for gpu in range(GPUS_PER_NODE)]
            self._clogged[rows] = [gpu in machine.clogged for gpu in range(GPUS_PER_NODE)]
            self._port_gbps[rows] = [port.rate_gbps or 0 for port in machine.ports]
            self._warmer_air_c[place] = machine.warmer_air_c
            self._booted_at[place] = machine.booted_at

    def _measure(self, at: float) -> Readings:
        rng = np.random.default_rng([self._seed, round(at / RESOLUTION_S)])
        devices = self._activity(at, rng)
        filled = np.clip((at - self._loads["since"]) / _LOADING_S, 0.02, 1)
        mem_bytes = self._loads["memory"] * self._mem_bytes * filled
        mem_bytes += _MIG_OVERHEAD_BYTES * self._share * (self._share < 1)
        gpus = _Activity(*(self._by_gpu(level * self._share) for level in devices))
        mig_util = np.where(self._board["hopper"][self._gpu_of], 100 * devices.util, np.nan)
        air_c = self._usual_inlet_c + self._warmer_air_c
        self._inlet_c += (air_c - self._inlet_c) * -math.expm1((self._at - at) / _AIR_LAG_S)
        gpu_table = self._gpus(at, gpus, self._by_gpu(mem_bytes), rng)
        readings = Readings(
            self._hosts(at, gpu_table, gpus, rng),
            gpu_table,
            _table(MIG, util_pct=mig_util, mem_used_bytes=mem_bytes),
            self._ports(gpus.fabric, rng),
        )
        self._at = at
        return readings

    def _by_gpu(self, values: Array) -> Array:
        return np.bincount(self._gpu_of, values, len(self._lost)).astype(float)

    def _activity(self, at: float, rng: np.random.Generator) -> _Activity:
        load = self._loads
        clock = at + load["offset_s"]
        working = (at - load["since"] >= _LOADING_S) & (clock % load["pause_every_s"] >= load["pause_s"])
        # Each step ends in an exchange of gradients, when power dips and traffic peaks.
        exchange = (0.5 + 0.5 * np.sin(2 * np.pi * clock / load["step_s"])) ** 2
        waiting = load["unevenness"] * (0.6 * exchange + 0.4 * rng.random(len(load)))
        traffic = working * (0.7 + 0.8 * exchange)
        power = load["power"] * (1 - waiting - 0.1 * exchange * (load["nvlink"] > 0))
        return _Activity(
            working * load["util"] * (1 - waiting),
            working * power,
            traffic * load["nvlink"],
            traffic * load["fabric"],
        )

    def _gpus(self, at: float, level: _Activity, mem_bytes: Array, rng: np.random.Generator) -> Array:
        board, noise = self._board, rng.standard_normal((3, len(mem_bytes)))
        awake = self._by_gpu(self._loads["memory"]) > 0
        # An open context keeps the clocks up, which costs power by itself.
        drawn = np.where(awake, 0.07 + 0.93 * level.power, 0) * (1 + 0.012 * noise[0])
        power_w = (board["idle_w"] + drawn * (board["limit_w"] - board["idle_w"])) * self._leakage
        capped = power_w > 0.97 * self._limit_w
        pace = np.sqrt(np.minimum(self._limit_w / power_w, 1))
        power_w = np.minimum(power_w, self._limit_w)

        settles_c = np.repeat(self._inlet_c, GPUS_PER_NODE) + self._rise_c * power_w / board["limit_w"]
        settles_c = np.where(self._badly_cooled, board["slowdown_c"] + 1.5, settles_c)
        throttled = self._clogged & (level.power > 0.2)
        settles_c = np.where(throttled, board["max_operating_c"], settles_c)
        pace = np.where(throttled, CLOGGED_PACE, pace)
        lag_s = np.where(self._badly_cooled, 1, _THERMAL_LAG_S)  # No heat sink soaks anything up.
        self._temp_c += (settles_c - self._temp_c) * -np.expm1((self._at - at) / lag_s)
        temp_c = np.rint(self._temp_c)
        slowed = temp_c >= board["slowdown_c"]

        bins = np.rint(np.abs(noise[1]) * 4)  # Clocks move in steps of 15 MHz.
        mhz = np.where(awake, board["max_mhz"] * np.where(slowed, 0.5, pace) // 15 * 15, board["idle_mhz"])
        nvlink = level.nvlink * board["nvlinks"] * board["nvlink_bytes_per_s"]
        computing = level.power * (level.power > SPIN_POWER)
        table = _table(
            GPU,
            util_pct=100 * level.util,
            tensor_pct=np.where(board["hopper"] * awake, 58 * computing**2, np.nan),
            mem_util_pct=55 * computing * (1 + 0.05 * noise[2]),
            mem_used_bytes=mem_bytes,
            temp_c=temp_c,
            mem_temp_c=temp_c + 5 + 3 * level.power,
            temp_margin_c=np.where(board["hopper"], board["max_operating_c"] - temp_c, np.nan),
            power_w=power_w * np.where(slowed, 0.8, 1),
            sm_clock_mhz=mhz - 15 * bins * (capped | slowed | throttled),
            mem_clock_mhz=board["mem_mhz"],
            clock_reasons=np.select(
                [slowed, throttled, ~awake, capped],
                [_THERMAL_SLOWDOWN, _SOFTWARE_THERMAL, _IDLE, _POWER_CAP],
                0,
            ),
            pcie_gen=board["pcie_gen"],
            pcie_width=np.full(len(awake), 16),
            nvlink_tx_bytes_per_s=nvlink * (1 + 0.01 * noise[1]),
            nvlink_rx_bytes_per_s=nvlink * (1 + 0.01 * noise[2]),
        )
        table[self._lost] = np.nan
        return table

    def _ports(self, level: Array, rng: np.random.Generator) -> Array:
        rate = np.minimum(level * self._nic_gbps, 0.94 * self._port_gbps) * 1e9 / 8
        tx, rx = rate * rng.normal(1, 0.01, (2, len(rate)))
        # On Ethernet a little congestion is normal, and grows quickly with traffic.
        crowding = np.where(self._board["roce"], level**2 * rng.uniform(0.5, 1.5, len(rate)), np.nan)
        return _table(
            PORT, tx_bytes_per_s=tx, rx_bytes_per_s=rx, paused_pct=9 * crowding, pausing_pct=4 * crowding,
            cnp_per_s=2400 * crowding, ecn_per_s=5200 * crowding,
        )  # fmt: skip

    def _hosts(self, at: float, gpus: Array, level: _Activity, rng: np.random.Generator) -> Array:
        util, gpu_mem_bytes, gpu_w = (
            np.nansum(gpus[:, GPU.column[name]].reshape(-1, GPUS_PER_NODE), axis=1)
            for name in ("util_pct", "mem_used_bytes", "power_w")
        )
        busy = util / 100 / GPUS_PER_NODE
        cpu_pct = 0.4 + 31 * busy * rng.uniform(0.9, 1.1, len(busy))
        held = gpu_mem_bytes * self._host_mem_share
        fed = (level.power * (level.power > SPIN_POWER)).reshape(-1, GPUS_PER_NODE).sum(axis=1)
        chatter = MIB * fed * rng.uniform(0.2, 0.5, (2, len(fed)))  # Logs and metrics: data comes by RDMA.
        return _table(
            HOST,
            ip_tx_bytes_per_s=chatter[0],
            ip_rx_bytes_per_s=chatter[1],
            storage_bytes_per_s=READ_BYTES_PER_S * fed,
            cpu_pct=cpu_pct,
            mem_used_bytes=0.018 * self._board["host_mem_mib"][::GPUS_PER_NODE] * MIB
            + held * (1 + 0.002 * cpu_pct),
            load1=cpu_pct / 100 * self._board["cpus"][::GPUS_PER_NODE],
            uptime_s=at - self._booted_at,
            gpu_age_s=np.zeros(len(busy)),
            mem_pressure_pct=np.zeros(len(busy)),
            inlet_temp_c=self._inlet_c,
            node_power_w=self._board["base_w"][::GPUS_PER_NODE] * (1 + 0.35 * busy) + 1.08 * gpu_w,
        )


def _table(table: ReadingTable[Any], **columns: Array) -> Array:
    values = np.full((len(next(iter(columns.values()))), len(table)), np.nan)
    for name, column in columns.items():
        values[:, table.column[name]] = column
    return values
