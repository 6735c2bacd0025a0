"""The suites that come with gpuctl. None has a floor: that depends on the site's hardware and cabling.

A command is given GPUS, the count on its node, and SERVER where the suite has a server.
"""

from msgspec.structs import replace

from gpuctl.model.burnin.suite import Suite

_MINUTE = 60.0

_ALL_REDUCE = 'all_reduce_perf -b "${BYTES:-8G}" -e "${BYTES:-8G}" -c 1'
_NCCL_PAIRS = Suite(
    name="nccl-pairs",
    summary="all-reduce between pairs of nodes",
    command=f"{_ALL_REDUCE} -g 1",
    reader="nccl",
    shape="pairs",
    ranks="gpus",
    time_limit=5 * _MINUTE,
    srun=("--mpi=pmix",),
)

_EACH_DEVICE = (
    "for device in ${DEVICES:-$(grep -l ACTIVE /sys/class/infiniband/*/ports/1/state | cut -d/ -f5)}"
)
_WRITE_BW = 'ib_write_bw -d "$device" -s 1048576 -D 10 -F --report_gbits'

# The layout of NVIDIA's HPC Benchmarks container.
_BENCHMARKS = "${BENCHMARKS:-/workspace}"
_ON_EACH_GPU = Suite(name="", ranks="gpus", time_limit=30 * _MINUTE, srun=("--mpi=pmix",))


def _diag(name: str, level: int, summary: str, minutes: int) -> Suite:
    command = f"dcgmi diag -r {level} -j"
    return Suite(
        name=name, summary=summary, command=command, reader="dcgm-diag", time_limit=minutes * _MINUTE
    )


_SUITES = (
    _diag("dcgm-quick", 1, "DCGM level 1: software, in seconds", 5),
    _diag("dcgm", 2, "DCGM level 2: memory and PCIe, in minutes", 20),
    _diag("dcgm-long", 3, "DCGM level 3: stress and power", 90),
    Suite(
        name="nccl",
        summary="all-reduce inside each node",
        command=f'{_ALL_REDUCE} -g "$GPUS"',
        reader="nccl",
        time_limit=5 * _MINUTE,
    ),
    _NCCL_PAIRS,
    replace(_NCCL_PAIRS, name="nccl-bisect", summary="all-reduce in halves, to the bad node", shape="bisect"),
    Suite(
        name="ib-write-bw",
        summary="RDMA writes between pairs, on each port",
        server=f"{_EACH_DEVICE}; do timeout 90 {_WRITE_BW}; done",
        # The client gives up at once, with status 1, if the server is not listening yet.
        command=f'{_EACH_DEVICE}; do try=0; until {_WRITE_BW} "$SERVER"; do status=$?; try=$((try + 1)); '
        "[ $status = 1 ] && [ $try -lt 30 ] || exit $status; sleep 1; done; done",
        reader="perftest",
        shape="pairs",
    ),
    replace(
        _ON_EACH_GPU,
        name="hpl",
        summary="FP64 Linpack on each node",
        command=f'"{_BENCHMARKS}/hpl.sh" '
        f'--dat "${{DAT:-{_BENCHMARKS}/hpl-linux-x86_64/sample-dat/HPL-${{GPUS}}GPUs.dat}}"',
        reader="hpl",
    ),
    replace(
        _ON_EACH_GPU,
        name="hpl-mxp",
        summary="mixed-precision Linpack: tensor cores and power",
        command=f'columns=$((2 - GPUS % 2)); "{_BENCHMARKS}/hpl-mxp.sh" --n "${{N:-190000}}" --nb 2048 '
        "--nprow $((GPUS / columns)) --npcol $columns --nporder row "
        '--gpu-affinity "$(seq -s: 0 $((GPUS - 1)))"',
        reader="hpl-mxp",
    ),
    replace(
        _ON_EACH_GPU,
        name="hpcg",
        summary="conjugate gradients: GPU memory",
        command=f'"{_BENCHMARKS}/hpcg.sh" --nx 256 --ny 256 --nz 256 --rt "${{RUNTIME:-60}}"',
        reader="hpcg",
    ),
    Suite(
        name="gpu-burn",
        summary="matrix products on every GPU, checked for errors",
        # It looks for its kernel, compare.ptx, in the working folder.
        command='cd "$(dirname "$(command -v gpu_burn)")"; gpu_burn "${RUNTIME:-300}"',
        reader="gpu-burn",
        time_limit=15 * _MINUTE,
    ),
    Suite(
        name="nvbandwidth",
        summary="copies between the host and each GPU",
        command="nvbandwidth -t host_to_device_memcpy_ce device_to_host_memcpy_ce",
        reader="nvbandwidth",
    ),
    Suite(
        name="fio",
        summary="writes a file, reads it back and verifies it",
        command='fio --name=gpuctl --size="${SIZE:-4G}" --rw=write --bs=1M --ioengine=libaio --iodepth=16 '
        "--direct=1 --verify=crc32c --output-format=json",
        reader="fio",
        tolerance=25,
        folder="/var/tmp",
    ),
)
SHIPPED = {suite.name: suite for suite in _SUITES}
