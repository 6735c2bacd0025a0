"""`squeue --Format`, with each field followed by its suffix and not padded."""

from collections.abc import Callable

from gpuctl.demo.remote import slurm_words as words
from gpuctl.demo.remote.call import Answer, Call, failure
from gpuctl.demo.state.job import Job

_FIELDS: dict[str, tuple[str, Callable[[Call, Job], object]]] = {
    "jobid": ("JOBID", lambda _, job: job.id),
    "jobarrayid": ("JOBID", lambda _, job: words.job_label(job)),
    "username": ("USER", lambda _, job: job.user),
    "state": ("STATE", lambda _, job: job.state),
    "reason": ("REASON", lambda _, job: job.reason),
    "account": ("ACCOUNT", lambda _, job: job.work.team),
    "partition": ("PARTITION", lambda _, job: job.work.partition),
    "nodelist": ("NODELIST", lambda _, job: words.hostlist(job.devices)),
    "numnodes": ("NODES", lambda _, job: job.work.nodes),
    "numtasks": ("TASKS", lambda _, job: job.gpus),
    "tres-alloc": ("TRES_ALLOC", lambda _, job: words.job_tres(job)),
    "tres-per-job": ("TRES_PER_JOB", lambda _, job: "N/A"),
    "tres-per-node": ("TRES_PER_NODE", lambda _, job: words.tres_per_node(job)),
    "tres-per-task": ("TRES_PER_TASK", lambda _, job: f"cpu={words.cpus_per_device(job)}"),
    "tres-per-socket": ("TRES_PER_SOCKET", lambda _, job: "N/A"),
    "submittime": ("SUBMIT_TIME", lambda call, job: words.moment(call, job.submitted_at)),
    "starttime": (
        "START_TIME",
        lambda call, job: words.moment(call, words.start_time(job, call.world.now), "N/A"),
    ),
    "endtime": ("END_TIME", lambda call, job: words.moment(call, words.end_time(job), "N/A")),
    "requeue": ("REQUEUE", lambda _, job: 1),
    "batchflag": ("BATCH_FLAG", lambda _, job: 1),
    "name": ("NAME", lambda _, job: job.work.name),
    "command": ("COMMAND", lambda _, job: words.script(job)),
    "workdir": ("WORK_DIR", lambda _, job: words.work_dir(job)),
    "stdout": ("STDOUT", lambda _, job: words.output(job)),
}


def squeue(call: Call) -> Answer:
    options = dict(arg.partition("=")[::2] for arg in call.args)
    if options.keys() - {"--all", "--local", "--states", "--Format"} or "--Format" not in options:
        return failure("squeue: error: The demo knows only --all, --local, --states=all and --Format")
    columns = []
    for field in options["--Format"].split(","):
        name, _, suffix = field.partition(":")
        if name.lower() not in _FIELDS:
            return failure(f"squeue: error: Invalid job format specification: {name}")
        columns.append((*_FIELDS[name.lower()], suffix))
    everything = options.get("--states") == "all"
    jobs = (
        job
        for job in call.world.controller.jobs.values()
        if everything or job.state in ("PENDING", "RUNNING")
    )
    lines = ["".join(title + suffix for title, _, suffix in columns)]
    lines += ("".join(f"{value(call, job)}{suffix}" for _, value, suffix in columns) for job in jobs)
    return Answer("\n".join(lines) + "\n")
