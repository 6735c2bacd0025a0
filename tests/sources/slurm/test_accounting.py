from pathlib import Path

import pytest

from gpuctl.model.errors import SourceError, UsageError
from gpuctl.sources.joblog.reader import read_job_log
from gpuctl.sources.joblog.tail import find_job
from gpuctl.sources.slurm.accounting import ended_job, read_ended, read_rows
from gpuctl.sources.slurm.commands import SlurmCommands
from gpuctl.transport.local import LocalDialer
from tests.lab.waiting import wait_for

SCRIPT = """srun --label sh -c '[ $SLURM_PROCID = 0 ] || kill -SEGV $$'"""


async def test_a_job_that_left_the_queue_is_found_with_its_output_and_its_crashed_task(slurm_on_path):
    lab = slurm_on_path
    number = lab.sbatch("--ntasks=2", "--job-name=two\nlines|", "--output=%u-%j.log", script=SCRIPT)

    def recorded():  # A short job's end can reach the database before its name does.
        record = lab.run("sacct", "-nXPj", number, "-o", "State,JobName")
        return record.startswith("FAILED|two")

    wait_for(recorded, "accounting to have the whole job")
    slurm = SlurmCommands(lambda: LocalDialer().connect("here"), "here", 30)
    try:
        job, ended = await find_job(slurm, {}, number)
        with pytest.raises(UsageError, match="neither the queue nor accounting"):
            await find_job(slurm, {}, "999999")
    finally:
        await slurm.close()
    assert (job.name, job.user, job.state) == ("two lines|", lab.owner.name, "failed")
    assert (ended.steps[-1].id, ended.steps[-1].signal) == (f"{number}.0", 11)
    assert read_job_log(Path(job.output).read_text()).verdict == (
        f"First to fail: task 1 on {job.nodes[0]}: killed by a signal (Segmentation fault)."
    )


def test_a_captured_record_that_spans_lines_is_one_job(corpus):
    header, _, body = (corpus / "slurm/sacct_newline-inside-field.txt").read_text().partition("\n")
    fields = header.split("|#")
    values = body.split("|#")[: len(fields)]
    (row,) = read_rows("".join(f"{value}|#" for value in (*fields, *values)), "#", fields)
    job = ended_job([row | {"JobID": "7", "JobIDRaw": "7"}], "7").job
    assert (job.gpus_total, len(job.nodes)) == (2048, 256)


async def test_a_site_without_accounting_is_told_so(captures):
    async def query(argv, mark):
        raise SourceError(f"sacct failed: {(captures / 'slurm-22.05/sacct-no-slurmdbd.txt').read_text()}")

    with pytest.raises(SourceError, match="keeps no accounting"):
        await read_ended(query, "7")
