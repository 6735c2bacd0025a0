"""Builds a healthy server."""

from random import Random

from msgspec.structs import replace

from gpuctl.demo.state import mig, services
from gpuctl.demo.state.boards import (
    CUDA,
    DRIVER,
    KERNEL,
    MIG_LAYOUTS,
    MIG_SLICES,
    PYTHON,
    Board,
    MigLayout,
    pci_address,
)
from gpuctl.demo.state.interconnect import build_ports
from gpuctl.demo.state.machine import Machine
from gpuctl.demo.state.storage import build_storage
from gpuctl.model.chassis import Chassis, Fan, MemoryErrors
from gpuctl.model.gpu import Ecc, Fabric, GpuState, NvLink, RowRemaps
from gpuctl.model.readings import MIB
from gpuctl.model.report import HostInfo

_FANS = 10


def build_machine(name: str, number: int, board: Board, partitioned: bool, rng: Random) -> Machine:
    gpus = _gpus(board, rng)
    if partitioned:
        first = rng.randrange(len(MIG_LAYOUTS))
        layouts = (MIG_LAYOUTS[(first + place) % len(MIG_LAYOUTS)] for place in range(len(gpus)))
        gpus = [_partitioned(gpu, board, layout) for gpu, layout in zip(gpus, layouts, strict=True)]
    host = HostInfo(name, _uuid(rng), KERNEL, PYTHON, board.cpus, board.host_mem_mib * MIB, DRIVER, CUDA)
    fans = tuple(Fan(f"fan{fan + 1}", rng.randrange(88, 97) * 100) for fan in range(_FANS))
    chassis = Chassis("Supermicro", board.product, MemoryErrors(0, 0), 0, fans)
    ports, storage = build_ports(board, number), build_storage(rng)
    booted_at = -86400 * rng.uniform(9, 41)
    machine = Machine(name, board, host, booted_at, gpus, ports, storage, chassis, rng.randrange(1500, 4000))
    services.start_all(machine)
    machine.last_pid = rng.randrange(10**5, 3 * 10**6)
    machine.devices = machine.present_devices()
    return machine


def _gpus(board: Board, rng: Random) -> list[GpuState]:
    errors = {"crc": 0, "replay": 0, "recovery": 0}
    nvlinks = tuple(NvLink(link, True, board.nvlink_bytes_per_s, errors) for link in range(board.nvlinks))
    batch = 1_650_000_000_000 + rng.randrange(10**8, 5 * 10**9)
    return [
        GpuState(
            pci=pci_address(bus),
            status="ok",
            index=index,
            uuid=f"GPU-{_uuid(rng)}",
            name=board.gpu_name,
            minor=index,
            serial=str(batch + index * 500 + rng.getrandbits(8)),
            module_id=board.module_ids[index],
            vbios=board.vbios,
            architecture=board.architecture,
            mem_total_bytes=board.mem_mib * MIB,
            power_limit_w=board.limit_w,
            sm_clock_max_mhz=board.max_mhz,
            temp_slowdown_c=None if board.hopper else board.slowdown_c,
            pcie_gen_max=board.pcie_gen,
            pcie_width_max=16,
            pcie_replays=0,
            persistence=True,
            ecc=Ecc(True, 0, 0, rng.randrange(40) if rng.random() < 0.1 else 0, 0),
            remaps=RowRemaps(0, 0, pending=False, failed=False),
            recovery_action="none",
            nvlinks=nvlinks,
            fabric=Fabric("completed") if board.hopper else None,
            mig_mode=False,
            mig_mode_pending=False,
        )
        for index, bus in enumerate(board.buses)
    ]


def _partitioned(gpu: GpuState, board: Board, layout: MigLayout) -> GpuState:
    empty = (mig.gpu_instance(board, board.geometry.profile(name), start) for start, name in layout.items())
    instances = tuple(mig.compute_instance(gpu, one, 0, int(one.profile[0])) for one in empty)
    return replace(gpu, mig_mode=True, mig_mode_pending=True, mig_slices=MIG_SLICES, mig=instances)


def _uuid(rng: Random) -> str:
    digits = rng.randbytes(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"
