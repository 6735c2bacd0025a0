"""A server's disks and file systems. Their traffic follows its jobs, and peaks at checkpoints."""

import math
from random import Random

from msgspec.structs import replace

from gpuctl.demo.state.machine import Machine
from gpuctl.model.storage import Disk, Lustre, Mount, Nfs, Storage

_GB, _TB = 10**9, 10**12
READ_BYTES_PER_S = 60e6  # Of a GPU that is kept busy.
_CHECKPOINT_BYTES_PER_S = 450e6

_SHARED = (
    Mount("/home", "nfs1:/export/home", "nfs4", True, "ok", size_bytes=120 * _TB, free_bytes=46 * _TB,
          used_pct=62, inodes_used_pct=18, nfs=Nfs("tcp", "4.2", retransmits=0)),
    Mount("/data", "10.20.0.11@o2ib:/data", "lustre", True, "ok", size_bytes=4200 * _TB,
          free_bytes=1090 * _TB, used_pct=75, inodes_used_pct=31, lustre=Lustre(50)),
)  # fmt: skip
_DISKS = (
    Disk("nvme0n1", "SAMSUNG MZ1L21T9HCLS-00A07", "live", 1920 * _GB, temp_limit_c=80),
    *(Disk(f"nvme{n}n1", "KIOXIA KCM6DRUL3T84", "live", 3840 * _GB, temp_limit_c=73) for n in (1, 2)),
)


def build_storage(rng: Random) -> Storage:
    def local(path: str, source: str, size: int, used: int) -> Mount:
        free = size * (100 - used) // 100
        return Mount(
            path, source, "ext4", state="ok", size_bytes=size, free_bytes=free, used_pct=used,
            inodes_used_pct=1 + used // 12,
        )  # fmt: skip

    root = local("/", "/dev/nvme0n1p2", 1880 * _GB, rng.randrange(9, 24))
    return Storage((root, local("/scratch", "/dev/md0", 7620 * _GB, rng.randrange(4, 70)), *_SHARED), _DISKS)


def storage_of(machine: Machine, now: float, inlet_c: float) -> Storage:
    reads = writes = 0.0
    for device, task in machine.tasks.items():
        load, share = task.load, machine.devices[device].mem_bytes / (machine.gpus[0].mem_total_bytes or 1)
        if (now + load.offset_s) % load.pause_every_s >= load.pause_s:
            reads += READ_BYTES_PER_S * share * load.power * (load.power > 0.1)
        elif load.nvlink:
            writes += _CHECKPOINT_BYTES_PER_S
    wobble = 1 + 0.15 * math.sin(now + machine.booted_at)
    reads, writes, logs = round(reads * wobble), round(writes * wobble), 900 * len(machine.tasks)

    def mounted(mount: Mount) -> Mount:
        if mount.lustre:
            return replace(mount, read_bytes_per_s=reads, write_bytes_per_s=writes)
        if mount.nfs:
            calls, latency = round((2 + 3 * len(machine.tasks)) * wobble), round(0.6 * wobble, 2)
            nfs = replace(mount.nfs, calls_per_s=calls, latency_ms=latency, retransmit_pct=0)
            return replace(mount, read_bytes_per_s=0, write_bytes_per_s=logs, nfs=nfs)
        return mount

    def used(place: int, disk: Disk) -> Disk:
        cached = reads // 4 if place else 0
        return replace(
            disk, read_bytes_per_s=cached, write_bytes_per_s=cached // 8 + logs,
            busy_pct=round(cached / 6e7, 1), temp_c=round(inlet_c + 9 + 2 * place),
        )  # fmt: skip

    storage = machine.storage
    return Storage(
        tuple(map(mounted, storage.mounts)), tuple(used(*each) for each in enumerate(storage.disks))
    )
