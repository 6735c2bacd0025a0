import dataclasses

import pytest
from msgspec.structs import replace

from gpuctl.findings.jobs.leaks import leak_findings
from gpuctl.findings.jobs.turns import JobTurns
from gpuctl.findings.thresholds import Thresholds
from gpuctl.model.gpu import Process
from gpuctl.model.scheduling import Gres
from tests import fleet
from tests.findings.jobs.scene import IDLE, SPIN, Scene

TCP = {"ip_tx_bytes_per_s": 2e9, "ip_rx_bytes_per_s": 2e9, "tx_bytes_per_s": 0}


def test_an_allocation_is_idle_after_half_an_hour_unless_it_moves_data():
    scene = Scene().play(60).play(1500, **IDLE)
    assert scene.found() == []
    (found,) = scene.play(360, **IDLE).found()
    assert (found.title, found.severity) == ("job leaves 16 GPUs idle", "warning")
    assert Scene().play(1900, **IDLE, storage_bytes_per_s=5e8).found() == []


def test_a_job_that_uses_only_some_of_its_gpus_is_only_noted():
    (found,) = Scene().play(1900, {3: {"util_pct": 0}}).found()
    assert (found.title, found.severity) == ("job leaves 1 of 16 GPUs idle", "info")


@pytest.mark.parametrize(
    ("traffic", "rules"),
    [
        (TCP, ["nccl-sockets"]),
        (TCP | {"tx_bytes_per_s": 2.6e8}, ["nccl-sockets"]),
        (TCP | {"tx_bytes_per_s": 2e10}, []),
        (TCP | {"ip_tx_bytes_per_s": 1e7}, []),
    ],
    ids=["ethernet", "ipoib", "rdma too", "loading data"],
)
def test_sockets_are_told_from_rdma_and_from_storage(traffic, rules):
    assert [one.rule for one in Scene().play(270, **traffic).found()] == rules


@pytest.mark.parametrize(
    ("gib", "named"),
    [
        (lambda step: 74 + step / 6, [("job is running out of GPU memory", ["gpu-a01:2"])]),
        (lambda step: 79.5, []),
        (lambda step: 72 if step < 15 else 79, []),
        (lambda step: 74 + step / 1000, []),
    ],
    ids=["grows", "full", "one step", "creeps"],
)
def test_memory_runs_out_only_if_it_keeps_growing(gib, named):
    scene = Scene(nodes=1)
    for step in range(25):
        scene.play(30, {2: {"mem_used_bytes": gib(step) * fleet.GIB}})
    assert scene.named() == named


def leaks(*jobs, command="python train.py", **scheduled):
    process = Process(900, fleet.pci(2), user="ada", uid=1001, command=command, start_ticks=100, job="7")
    node = fleet.node(report=fleet.report(processes=(process,)), scheduled=fleet.scheduled(**scheduled))
    return list(leak_findings(fleet.snapshot(node, jobs=jobs), Thresholds()))


def test_a_process_whose_job_is_over_or_forgotten_has_leaked():
    (found,) = leaks(fleet.job("7", state="cancelled", ends_at=fleet.NOW - 600))
    assert (found.evidence[0], found.gpus[0].index) == ("Job 7 ended 10 min ago", 2)
    assert "`gpuctl kill gpu-a01:900`" in found.next_step
    assert len(leaks()) == len(leaks(fleet.job("7", nodes=("gpu-a02",)))) == 1


def test_a_job_that_runs_just_ended_or_is_hidden_leaks_nothing_and_nor_does_a_daemon():
    assert leaks(fleet.job("7")) == []
    assert leaks(fleet.job("7", state="completed", ends_at=fleet.NOW - 5)) == []
    assert leaks(state="mixed", gres_used=(Gres(1),)) == []
    assert leaks(command="nvidia-cuda-mps-server") == []


def test_a_verdict_stands_between_turns_and_ends_with_its_run():
    scene, turns = Scene().play(330, **SPIN), JobTurns(Thresholds())
    (found,) = turns.findings(scene.snapshot, scene.history)
    soon = dataclasses.replace(scene.snapshot, taken_at=scene.now + 2)
    assert turns.findings(soon, scene.history)[0] is found
    requeued = dataclasses.replace(soon, jobs={"4211": replace(scene.job, started_at=scene.now)})
    assert turns.findings(requeued, scene.history) == []
