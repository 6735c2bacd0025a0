"""What the Slurm tests share."""

import base64
import calendar
import json
import time

from gpuctl.sources.slurm.records import JobRecord

# Published replies that are failures: the status they come with, and what the error must say.
CORPUS_FAILURES = {
    "rest_v0.0.44_slurm25.11_node-unfound.json": (200, "Failure to query node unexisting-node. Check"),
    "rest_v0.0.44_slurm25.11_job-unfound.json": (404, "Invalid job id specified"),
    "rest_v0.0.44_slurm25.11_jwt-expired-token.json": (511, "refused the token from SLURM_JWT"),
    "rest_v0.0.44_slurm25.11_jwt-missing-headers.txt": (401, "refused the token from SLURM_JWT"),
    "rest_v0.0.44_slurm25.11_not-found.txt": (404, "serves no jobs"),
    "rest_v0.0.44_slurm25.11_ping.json": (200, "no list of jobs"),
}


def utc(text):
    return calendar.timegm(time.strptime(text, "%Y-%m-%dT%H:%M:%S"))


def jwt(**claims):
    parts = [json.dumps({"alg": "HS256"}).encode(), json.dumps(claims).encode(), b"signature-bytes"]
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


def record(number="7", **fields):
    blank = [
        "reason",
        "account",
        "partition",
        "tres",
        "per_job",
        "per_node",
        "per_task",
        "per_socket",
        "command",
        "output",
    ]
    defaults = dict.fromkeys(blank, "") | {
        "id": number,
        "name": "train",
        "user": "ada",
        "state": ["RUNNING"],
        "nodes": ("n1",),
        "node_count": 1,
        "task_count": 1,
        "submitted_at": None,
        "started_at": None,
        "ends_at": None,
        "requeue": True,
        "batch": True,
        "folder": "/scratch",
    }
    return JobRecord(number=number, **defaults | fields)


def held(job):
    """The GRES indices on each node where it has some."""
    return {
        allocation.node: [index for entry in allocation.gres for index in entry.indices]
        for allocation in job.allocations
        if allocation.gres
    }
