import pytest
from msgspec.structs import replace

from gpuctl.model.chassis import Chassis
from gpuctl.model.gpu import Process
from gpuctl.model.scheduling import Gres
from gpuctl.model.snapshot import Source
from tests import fleet
from tests.findings.room.scenes import node
from tests.findings.scenes import indices, judge, only

UPTIME_TICKS = 86400 * 100
BOB = Process(
    77, fleet.pci(2), user="bob", uid=1002, command="python x.py", start_ticks=UPTIME_TICKS - 60_000
)
ADAS = fleet.job("1", ("gpu-a01",), indices=(2,))
HELD = {"state": "mixed", "gres_used": (Gres(1, "h100"),)}


def running(process, slurm=HELD, **fields):
    return node(1, processes=(process,), slurm=slurm, fields={"gpu_jobs": {fleet.pci(2): ("1",)}, **fields})


def test_a_user_without_a_job_is_reported_with_the_job_whose_gpu_it_uses():
    found = only(running(BOB), jobs=[ADAS])
    assert (found.title, indices(found), found.jobs) == ("bob uses GPUs without a job", [2], ("1",))


@pytest.mark.parametrize(
    "changes",
    [
        {"user": "ada"},
        {"job": "9999"},
        {"start_ticks": UPTIME_TICKS - 1000},
        {"user": "root", "uid": 0},
        {"user": "1002"},
        {"command": "/usr/bin/nvidia-cuda-mps-server"},
        {"user": None, "uid": None, "command": None, "start_ticks": None},
    ],
)
def test_owners_new_jobs_services_and_the_unknown_are_never_jobless(changes):
    found = judge(running(replace(BOB, **changes)), jobs=[ADAS])
    assert [one.rule for one in found] == (["leaked-process"] if "job" in changes else [])


def test_nobody_is_jobless_on_the_word_of_a_scheduler_that_hides_jobs_or_is_silent():
    assert judge(running(BOB, {**HELD, "gres_used": (Gres(2, "h100"),)}), jobs=[ADAS]) == []
    assert judge(running(BOB, {"state": "mixed"}, jobs=())) == []
    assert judge(running(BOB), scheduler=None, sources=()) == []
    stale = (Source("slurm", "stale", "timed out", fleet.NOW - 5),)
    assert only(running(BOB), jobs=[ADAS], sources=stale).rule == "scheduler-silent"


def test_a_privileged_container_is_reported_unless_it_is_a_service():
    contained = replace(BOB, user="root", uid=0, container="3fc28fa1c647", privileged=True)
    assert only(running(contained), jobs=[ADAS]).rule == "privileged-container"
    for command in (
        "/tcpgpudmarxd/build/app/tcpgpudmarxd --gpu",
        "mtest_fastrak_gpumem_manager",
        "dcgm-exporter",
    ):
        assert judge(running(replace(contained, command=command)), jobs=[ADAS]) == []


def test_an_open_socket_on_many_nodes_is_one_finding():
    found = only(*(node(number, chassis=Chassis(open_sockets=("/run/docker.sock",))) for number in (1, 2)))
    assert (found.title, len(found.nodes), found.jobs) == ("any user is root through docker.sock", 2, ())
