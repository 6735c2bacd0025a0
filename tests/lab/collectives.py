"""Real MPI and torchrun jobs on CPUs, under Slurm, whose ranks are shown on a node's GPUs."""

from tests.lab.waiting import wait_for

RANKS = 3
# Through ctypes, which needs no headers. It naps between tests, where a blocking call would spin.
MPI_PY = """\
import os, time
from ctypes import CDLL, RTLD_GLOBAL, byref, c_char, c_int, c_void_p

mpi = CDLL("libmpi.so.40", RTLD_GLOBAL)
names = ("comm_world", "int", "op_sum")
world, integer, add = (byref(c_char.in_dll(mpi, "ompi_mpi_" + name)) for name in names)
rank, total, done, request = c_int(), c_int(), c_int(), c_void_p()
mpi.MPI_Init(None, None)
mpi.MPI_Comm_rank(world, byref(rank))
for step in range(1000):
    mpi.MPI_Iallreduce(byref(rank), byref(total), 1, integer, add, world, byref(request))
    while mpi.MPI_Test(byref(request), byref(done), None) == 0 and not done.value:
        time.sleep(0.02)
    if step == 0:
        os.write(1, f"rank {rank.value} pid {os.getpid()}\\n".encode())
    time.sleep(0.1)
"""
TORCH_PY = """\
import os, time, torch, torch.distributed as dist

dist.init_process_group("gloo")
for step in range(1000):
    dist.all_reduce(torch.ones(1))
    if step == 0:
        os.write(1, f"rank {dist.get_rank()} pid {os.getpid()}\\n".encode())
    time.sleep(0.1)
"""


def start_mpi(lab, node):
    """Its last rank has another NCCL_IB_DISABLE than the others."""
    owner = lab.slurm.owner
    owner.write("allreduce.py", MPI_PY)
    options = "--oversubscribe --bind-to none --mca plm isolated --mca ras ^slurm"
    options += " --mca btl self,vader --mca pml ob1 --mca oob_tcp_if_include lo"
    options += f" --mca btl_vader_backing_directory {owner.home}"  # Killed ranks leave their segments.
    ranks = f"-n {RANKS - 1} python -S allreduce.py : -n 1 env NCCL_IB_DISABLE=1 python -S allreduce.py"
    return _start(lab, owner, node, f"mpirun {options} {ranks}")


def start_torchrun(lab, node, python):
    owner = lab.slurm.owner
    owner.write("allreduce.py", TORCH_PY)
    options = f"--nproc-per-node={RANKS} --rdzv-backend=c10d"
    options += " --rdzv-endpoint=127.0.0.1:0 --local-addr=127.0.0.1"
    return _start(lab, owner, node, f"{python} -m torch.distributed.run {options} allreduce.py", timeout=240)


def _start(lab, owner, node, command, timeout=60):
    """The job's id, and the pid of each rank by the rank's own word. Ranks are not in the GPUs' order."""
    script = f"export NCCL_IB_DISABLE=0 GLOO_SOCKET_IFNAME=lo NCCL_TOKEN=s3cret\nexec {command}"
    shape = ("--partition=train", f"--nodelist={node}", f"--gres=gpu:{RANKS}", "--output=ranks.log")
    job = lab.slurm.sbatch(*shape, script=script, user=owner)
    log = owner.home / "ranks.log"

    def pids():
        lines = log.read_text().splitlines() if log.exists() else []
        return {int(line.split()[1]): int(line.split()[3]) for line in lines if line.startswith("rank ")}

    wait_for(lambda: len(pids()) == RANKS, lambda: f"the ranks to start:\n{log.read_text()}", timeout=timeout)
    for rank, pid in pids().items():
        lab.nodes[node].occupy((rank + 1) % RANKS, pid, 8 << 30)
    return job, pids()
