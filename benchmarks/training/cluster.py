"""Nodes of eight H100s and eight ports, on which workloads come and go."""

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from benchmarks.training.workload import LIMIT_W, MEMORY_BYTES, TOP_MHZ, Workload
from gpuctl.model.gpu import GpuState, NvLink, Process
from gpuctl.model.history import History
from gpuctl.model.interconnect import Interconnect, PciDevice
from gpuctl.model.node import Node, Rows
from gpuctl.model.port import PortState
from gpuctl.model.readings import GPU, HOST, MIG, PORT
from gpuctl.model.report import NodeReport
from gpuctl.model.scheduling import Job
from gpuctl.model.snapshot import Arrays, Snapshot

EIGHT = range(8)
_GPUS = tuple(
    GpuState(
        f"0000:{at}1:00.0", "ok", index=at, mem_total_bytes=MEMORY_BYTES, power_limit_w=LIMIT_W,
        sm_clock_max_mhz=TOP_MHZ, pcie_gen_max=5, nvlinks=tuple(NvLink(link, True) for link in range(18)),
    )
    for at in EIGHT
)  # fmt: skip
_PORTS = tuple(
    PortState(f"mlx5_{at}", 1, "infiniband", "active", rate_gbps=400, pci=f"0000:{at}2:00.0") for at in EIGHT
)
_DEVICES = [PciDevice(gpu.pci, "gpu", switches=(str(at),)) for at, gpu in enumerate(_GPUS)]
_DEVICES += [PciDevice(str(port.pci), "nic", switches=(str(at),)) for at, port in enumerate(_PORTS)]
_REPORT = NodeReport("up", gpus=_GPUS, ports=_PORTS, interconnect=Interconnect(tuple(_DEVICES)))


class Cluster:
    def __init__(self, count: int) -> None:
        self.now = 1_800_000_000.0
        self.history = History()
        self.names = [f"gpu-{at:04}" for at in range(count)]
        self.nodes = {}
        for at, name in enumerate(self.names):
            rows = tuple(range(8 * at, 8 * at + 8))
            self.nodes[name] = Node(name, Rows(at, rows, ((),) * 8, rows), "ok", _REPORT)
        self.jobs: dict[str, Job] = {}
        self.pcie_width = np.full(8 * count, 16.0)
        self.live = np.ones(8 * count, bool)
        self._running: dict[str, tuple[Workload, NDArray[np.intp], NDArray[np.intp]]] = {}

    def start(self, job_id: str, load: Workload, hosts: list[int], indices: range = EIGHT) -> None:
        """Its processes are another user's, so no rank is known."""
        names = tuple(self.names[host] for host in hosts)
        self.jobs[job_id] = Job(
            job_id, state="running", nodes=names, gpus_total=load.count, started_at=self.now
        )
        self._running[job_id] = (load, np.array(hosts), np.add.outer(8 * np.array(hosts), indices).ravel())
        own = [Process(1000 + at, _GPUS[at].pci, job=job_id, step="0", environ_hidden=True) for at in indices]
        for name in names:
            self.report(name, processes=(*self.nodes[name].report.processes, *own))
            held = self.nodes[name].gpu_jobs | {process.pci: (job_id,) for process in own}
            self.nodes[name] = replace(self.nodes[name], jobs=(*self.nodes[name].jobs, job_id), gpu_jobs=held)

    def end(self, job_id: str) -> None:
        del self._running[job_id]
        for name in self.jobs.pop(job_id).nodes:
            self.report(
                name, processes=tuple(p for p in self.nodes[name].report.processes if p.job != job_id)
            )
            node = self.nodes[name]
            held = {pci: jobs for pci, jobs in node.gpu_jobs.items() if jobs != (job_id,)}
            self.nodes[name] = replace(node, jobs=tuple(j for j in node.jobs if j != job_id), gpu_jobs=held)

    def report(self, name: str, **changes: object) -> None:
        self.nodes[name] = replace(self.nodes[name], report=replace(self.nodes[name].report, **changes))

    def beat(self, seconds: float) -> Snapshot:
        self.now += seconds
        count = len(self.names)
        host, gpu, port = (np.zeros((n * count, len(table))) for n, table in ((1, HOST), (8, GPU), (8, PORT)))
        gpu[:, GPU.column["pcie_gen"]], gpu[:, GPU.column["pcie_width"]] = 5, self.pcie_width
        for load, hosts, rows in self._running.values():
            by_gpu, by_host, sent = load.read(self.now)
            gpu[rows, [[GPU.column[name]] for name in by_gpu]] = [*by_gpu.values()]
            host[hosts, [[HOST.column[name]] for name in by_host]] += [*by_host.values()]
            port[rows, PORT.column["tx_bytes_per_s"]] = sent
        arrays = Arrays(
            host, gpu, np.empty((0, len(MIG))), port, np.full(count, self.now), np.ones(count, bool),
            self.live.copy(), np.ones(8 * count, bool), np.empty(0, bool),
        )  # fmt: skip
        self.history.record(self.now, arrays)
        return Snapshot(self.now, arrays, dict(self.nodes), dict(self.jobs))
