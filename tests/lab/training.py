"""A Slurm job with one real process for each GPU that it holds."""

from typing import NamedTuple

from tests.lab import layout
from tests.lab.waiting import wait_for

TRAIN_PY = """\
import os, signal

gpu = os.environ["SLURM_STEP_GPUS"].split(",")[int(os.environ["LOCAL_RANK"])]
link = os.path.join(os.environ["HOME"], "../../hosts", os.environ["SLURMD_NODENAME"], "gres", gpu)
device = open(link) if os.path.exists(link) else None
with open("ranks-" + os.environ["SLURM_JOB_ID"], "a") as ranks:
    ranks.write("{RANK} {SLURMD_NODENAME} {0} {1}\\n".format(gpu, os.getpid(), **os.environ))
signal.pause()
"""
LAUNCH = """srun sh -c '
export RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID WORLD_SIZE=$SLURM_NTASKS
exec python -S train.py'"""


class Rank(NamedTuple):
    rank: int
    node: str
    gpu: int
    """Slurm's index: on the MIG node it counts instances."""
    pid: int


class Training(NamedTuple):
    id: str
    name: str
    user: str
    ranks: list[Rank]


def start_training(slurm, nodes, gpus, name, user, options):
    names = slurm.run("scontrol", "show", "hostnames", nodes).split()
    if not (user.home / "train.py").exists():
        user.write("train.py", TRAIN_PY)
    shape = [
        f"--nodelist={nodes}",
        f"--nodes={len(names)}",
        f"--gres=gpu:{gpus}",
        f"--ntasks-per-node={gpus}",
    ]
    partition = "mig" if any(node.mig and node.name in names for node in layout.NODES) else "train"
    job = slurm.sbatch(
        f"--job-name={name}", f"--partition={partition}", *shape, *options, script=LAUNCH, user=user
    )
    report = user.home / f"ranks-{job}"
    wait_for(
        lambda: report.exists() and report.read_text().count("\n") == len(names) * gpus,
        lambda: f"the ranks of job {job} to start:\n{slurm.run('scontrol', 'show', 'job', job)}",
    )
    rows = map(str.split, report.read_text().splitlines())
    return Training(
        job, name, user.name, sorted(Rank(int(r), node, int(g), int(p)) for r, node, g, p in rows)
    )
