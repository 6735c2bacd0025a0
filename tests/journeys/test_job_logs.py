"""A job that fails while it is followed, on the lab."""

import json

SCRIPT = """echo started; until [ -e go-$SLURM_JOB_ID ]; do sleep 0.1; done
srun --label sh -c '[ $SLURM_PROCID = 0 ] || exec python -Sc "{}[0]"'"""


def test_logs_follows_a_job_to_its_end_and_names_the_task_that_raised(lab):
    job = lab.slurm.sbatch("--ntasks=2", "--gres=gpu:2", "--partition=train", script=SCRIPT)
    lab.slurm.wait_for_job(job)
    (row,) = json.loads(lab.gpuctl("get", "accounts", "--no-ssh", "-o", "json").stdout)
    assert (row["allocated"], row["busy"], row["idle"], row["unknown"]) == (2, 0, 0, 2)
    lab.slurm.owner.write(f"go-{job}", "")
    done = lab.gpuctl("logs", job, "--follow", "--scheduler-interval", "1")
    assert done.stdout.count("started\n") == done.stdout.count("1: KeyError: 0\n") == 1
    assert "First to fail: task 1 on gpu-" in done.stderr
