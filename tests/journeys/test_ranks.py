"""Real distributed jobs of another user, on CPUs, seen from the job's page."""

import os
import signal

import pytest

from gpuctl.actions.node.privileged import sudoers
from tests.lab.collectives import start_mpi, start_torchrun

NODE = "gpu-a01"
QUICK = ("--interval", "0.5", "--scheduler-interval", "1", "--nodes", NODE)


def name_the_stopped_rank(lab, job, pids, launcher):
    console = lab.console(*QUICK, size=(120, 40))
    os.kill(pids[1], signal.SIGSTOP)
    console.wait_for(f"job hangs: waits for {NODE}:2")
    console.press(":")
    console.type(job)
    console.wait_for(rf"│ {job} +│[\s\S]*job {job} ")
    console.press("Enter")
    console.wait_for("ranks are hidden")
    console.press("e")
    console.wait_for("processes need root")

    lab.sandbox.allow_sudo(sudoers(()))
    console.press("e")
    console.wait_for(rf"{NODE} ■2 ■0 ✖1[\s\S]*rank 1 {NODE}:2: stopped[\s\S]*Started by {launcher}\. 3 ranks")
    console.wait_for("GLOO_SOCKET_IFNAME +lo")
    assert "s3cret" not in console.screen()
    return console


def test_an_mpi_job_has_its_ranks_mapped_its_stopped_rank_named_and_its_odd_setting_shown(
    lab, separate_users
):
    console = name_the_stopped_rank(lab, *start_mpi(lab, NODE), "Open MPI")
    console.wait_for(rf"NCCL_IB_DISABLE +▲ 1 on rank 2 \({NODE}\); 0 on 2 more")


@pytest.mark.timeout(400)
@pytest.mark.skipif(
    "GPUCTL_TORCH_PYTHON" not in os.environ, reason="set GPUCTL_TORCH_PYTHON to a Python with torch"
)
def test_a_torchrun_job_has_its_ranks_mapped_and_its_stopped_rank_named(lab, separate_users):
    name_the_stopped_rank(lab, *start_torchrun(lab, NODE, os.environ["GPUCTL_TORCH_PYTHON"]), "torchrun")
