"""MIG instances as NVML lists them: a row for each compute instance, or for a GPU instance that has none."""

from uuid import NAMESPACE_OID, uuid5

from msgspec.structs import replace

from gpuctl.demo.state.boards import Board
from gpuctl.model.gpu import GpuState, MigInstance
from gpuctl.model.mig.geometry import Profile
from gpuctl.model.mig.layout import device_parts
from gpuctl.model.readings import MIB

_FIRST_ID = {8: 0, 4: 1, 2: 3, 1: 7}
"""By memory slices. The driver numbers a GPU instance by its size and its place."""


def gpu_instance(board: Board, profile: Profile, start: int) -> MigInstance:
    gi, mem_bytes = _FIRST_ID[profile.size] + start // profile.size, board.mig_mib[profile.size] * MIB
    return MigInstance(profile.name, gi, start=start, size=profile.size, mem_total_bytes=mem_bytes)


def compute_instance(gpu: GpuState, empty: MigInstance, ci: int, slices: int) -> MigInstance:
    """One that is made again in the same place has the same UUID."""
    name = empty.profile if slices == int(empty.profile[0]) else f"{slices}c.{empty.profile}"
    uuid = uuid5(NAMESPACE_OID, f"{gpu.uuid} {empty.gi} {ci} {name}")
    return replace(empty, profile=name, ci=ci, uuid=f"MIG-{uuid}")


def gpu_instances(gpu: GpuState) -> dict[int, MigInstance]:
    """By id, without their compute instances."""
    return {row.gi: replace(row, profile=device_parts(row.profile)[0], ci=None, uuid=None) for row in gpu.mig}


def compute_instances(gpu: GpuState, gi: int) -> list[MigInstance]:
    return [row for row in gpu.mig if row.gi == gi and row.ci is not None]


def with_rows(gpu: GpuState, gi: int, *rows: MigInstance) -> tuple[MigInstance, ...]:
    """The GPU's rows, with these in place of one GPU instance's."""
    kept = (row for row in gpu.mig if row.gi != gi)
    return tuple(sorted((*kept, *rows), key=lambda row: (row.start, row.ci)))


def free_starts(board: Board, gpu: GpuState, profile: Profile) -> list[int]:
    there = [(board.geometry.profile(one.profile), one.start or 0) for one in gpu_instances(gpu).values()]
    if sum(other == profile for other, _ in there) >= profile.most:
        return []
    taken = sum(other.mask(start) for other, start in there)
    return [start for start in profile.starts if not profile.mask(start) & taken]
