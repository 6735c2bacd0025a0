"""One busy cluster as Slurm 22.05 and 24.11 described it, in every form that was captured."""

import re

import pytest

from gpuctl.model.scheduling import Gres, Reservation
from gpuctl.sources.slurm import replies, scontrol
from gpuctl.sources.slurm.holdings import read_holdings
from gpuctl.sources.slurm.remedies import CHECK_CONTROLLER, remedy_for
from tests.sources.slurm.samples import held, record, utc

REST = [("22.05", 38), ("24.11", 40), ("24.11", 41), ("24.11", 42)]
HELD = {
    "1": {"gpu-a01": [*range(8)], "gpu-a02": [*range(8)]},
    "2": {"gpu-a03": [0, 1]},
    "3": {"gpu-a03": [2, 3, 4]},
    "4_0": {"gpu-m01": [0, 1]},
    "4_1": {"gpu-m01": [2, 3]},
    "4_2": {"gpu-m01": [4, 5]},
    "5+0": {"gpu-a03": [5]},
    "5+1": {"gpu-a04": [0, 1, 2, 3]},
}


@pytest.fixture
def text(captures, release):
    return lambda name: (captures / f"slurm-{release}" / name).read_text()


@pytest.fixture
def reply(text, version):
    return lambda noun: replies.read_envelope(text(f"rest-v0.0.{version}-{noun}.json").encode())


@pytest.mark.parametrize(("release", "version"), REST)
def test_nodes_are_the_same_in_text_and_json(text, reply):
    nodes = replies.read_nodes(reply("nodes")).items
    assert [(node.state, node.gpus_allocated, node.reason) for node in nodes] == [
        ("mixed", 8, None),
        ("mixed", 8, None),
        ("mixed", 6, None),
        ("draining", 4, "XID 79: GPU 3 fell off the bus"),
        ("drained", 0, "ECC errors | ticket 42"),
        ("mixed", 0, None),
    ]
    assert nodes[5].gres_used == (Gres(6, "1g.10gb", "1g.10gb", (0, 1, 2, 3, 4, 5)),)
    detailed = text("scontrol-show-node-d-oneliner.txt").replace("\n", "\n\n")
    assert scontrol.read_nodes(detailed, mark="").items == nodes
    plain = scontrol.read_nodes(text("scontrol-show-node.txt"), mark="").items
    assert [(each.reason, each.reason_at) for each in plain] == [(n.reason, n.reason_at) for n in nodes]


@pytest.mark.parametrize(("release", "version"), REST)
def test_jobs_hold_the_same_gpus_in_text_and_json(text, reply):
    jobs = {job.id: job for job in replies.read_jobs(reply("jobs")).items}
    assert {job.id: held(job) for job in jobs.values() if held(job)} == HELD
    assert (jobs["3"].name, jobs["11"].gpus_total) == ("eval a|b", 40)
    for number, job_id, _, state, reason, *_ in (
        line.split("|") for line in text("squeue-O-pipe.txt").splitlines()[1:]
    ):
        job = jobs[job_id]
        assert (job.raw_state, job.reason or "None") == (state, reason)
        assert number in (job.id, *job.aliases)
    queue = [
        record(
            (job.aliases or [job.id])[0],
            id=job.id,
            **{field: getattr(job, field) for field in ("name", "nodes", "submitted_at", "started_at")},
        )
        for job in map(jobs.get, HELD)
    ]
    for name in ("scontrol-show-job-d.txt", "scontrol-show-job-d-oneliner.txt"):
        holdings = read_holdings(text(name), "", queue)
        assert {job.id: held(job.to_job(holdings[job.number])) for job in queue} == HELD


@pytest.mark.parametrize(("release", "version"), REST)
def test_the_site_is_the_same_in_text_and_json(text, reply, release):
    start = utc({"22.05": "2026-12-26T06:16:59", "24.11": "2026-12-26T06:17:00"}[release])
    maintenance = Reservation("maint", ("gpu-a01", "gpu-a02"), start, start + 7200, True, ("root",))
    assert scontrol.read_reservations(text("scontrol-show-res.txt")) == (maintenance,)
    assert replies.read_reservations(reply("reservations")) == (maintenance,)
    for partitions in (
        scontrol.read_partitions(text("scontrol-show-partition.txt")),
        replies.read_partitions(reply("partitions")),
    ):
        assert {each.name: each.up for each in partitions} == {"train": True, "mig": True, "closed": False}
    switches = scontrol.read_topology(text("scontrol-show-topology.txt")).switches
    assert [*switches.values()] == ["leaf1", "leaf1", "leaf2", "leaf2", "leaf3", "leaf3"]


@pytest.mark.parametrize("release", ["22.05", "24.11"])
def test_a_job_can_hold_other_indices_on_each_node(text):
    times = {"submitted_at": utc("2026-12-25T06:18:02"), "started_at": utc("2026-12-25T06:18:03")}
    job = record("24", name="uneven", nodes=("gpu-a03", "gpu-b01"), **times)
    holdings = read_holdings(text("scontrol-show-job-d-different-idx-per-node.txt"), "", [job])
    assert held(job.to_job(holdings["24"])) == {"gpu-a03": [0, 1], "gpu-b01": [2, 3]}


@pytest.mark.parametrize("release", ["24.11"])
def test_every_error_from_a_hung_controller_points_at_it(text):
    errors = re.findall(r"(?m)^((?:slurm_|Unexpected).*)$", text("controller-hung-error-texts.txt"))
    assert {remedy_for(error, "") for error in errors} == {CHECK_CONTROLLER}
