"""`sacct --parsable`, for jobs without their steps."""

from collections.abc import Callable

from gpuctl.demo.remote import slurm_words as words
from gpuctl.demo.remote.call import Answer, Call, failure, printed
from gpuctl.demo.state.job import Job

_FIELDS: dict[str, Callable[[Call, Job], object]] = {
    "JobID": lambda _, job: words.job_label(job),
    "JobIDRaw": lambda _, job: job.id,
    "JobName": lambda _, job: job.work.name,
    "User": lambda _, job: job.user,
    "Account": lambda _, job: job.work.team,
    "Partition": lambda _, job: job.work.partition,
    "State": lambda _, job: job.state,
    "ExitCode": lambda _, job: "1:0" if job.state in ("FAILED", "NODE_FAIL") else "0:0",
    "NodeList": lambda _, job: words.hostlist(job.devices) or "None assigned",
    "NNodes": lambda _, job: job.work.nodes,
    "AllocTRES": lambda _, job: words.job_tres(job) if job.devices else "",
    "Submit": lambda call, job: words.moment(call, job.submitted_at),
    "Start": lambda call, job: words.moment(call, job.started_at),
    "End": lambda call, job: words.moment(call, None if job.state == "RUNNING" else job.ends_at),
    "WorkDir": lambda _, job: words.work_dir(job),
    "SubmitLine": lambda _, job: "sbatch run.sbatch",
    "StdOut": lambda _, job: words.output(job),
}


def sacct(call: Call) -> Answer:
    options = dict(arg.partition("=")[::2] for arg in call.args)
    if options.keys() - {"--delimiter"} != {"--jobs", "--parsable", "--format"}:
        return failure("sacct: error: The demo knows only --jobs, --parsable, --delimiter and --format")
    fields, controller = options["--format"].split(","), call.world.controller
    if unknown := [field for field in fields if field not in _FIELDS]:
        return failure(f'sacct: error: Invalid field requested: "{unknown[0]}"')
    rows = [
        [str(_FIELDS[field](call, job)) for field in fields]
        for job in (*controller.forgotten, *controller.jobs.values())
        if options["--jobs"] in (str(job.id), str(job.array_id), words.job_label(job))
    ]
    end = options.get("--delimiter", "|")
    return printed("".join(f"{value}{end}" for value in row) for row in (fields, *rows))
