"""What the demo says of a job is read by the readers that serve a real cluster."""

import json

import pytest

from gpuctl.actions.rank_inquiry import variables_by_pid
from gpuctl.demo.state.controller import MIN_JOB_AGE_S, WATCHDOG_S
from gpuctl.demo.state.scenarios import SCENARIOS
from gpuctl.model.variables import ALLOWED_LINE
from gpuctl.sources.joblog.tail import JobTail, find_job
from tests.demo.rig import Rig


@pytest.fixture
def scene(monkeypatch):
    def staged(name, age):
        rig = Rig(monkeypatch, SCENARIOS[name], 32)
        rig.world.advance(age)
        return rig, rig.world.incidents[0]

    return staged


async def tail_of(rig, number):
    job, ended = await find_job(rig.scheduler, {}, str(number))
    tail = JobTail(rig.scheduler, job)
    await tail.read()
    return tail, ended


async def test_a_forgotten_jobs_log_names_the_rank_that_failed_before_the_others_timed_out(scene):
    rig, incident = scene("xid-48", WATCHDOG_S + MIN_JOB_AGE_S + 10)
    assert incident.job.id not in rig.world.controller.jobs
    tail, ended = await tail_of(rig, incident.job.id)
    report = await tail.report()
    assert (ended.state, ended.exit_code) == ("FAILED", 1)
    assert (report.first.origin.rank, report.first.suspect) == (incident.gpu, "gpu")
    assert {error.kind: error.count for error in report.errors} == {"cuda-ecc": 1, "nccl-timeout": 7}


@pytest.mark.parametrize(("name", "kind"), [("cuda-802", "cuda-driver"), ("leak", "cuda-memory")])
async def test_a_job_that_lands_on_a_bad_node_dies_of_what_is_wrong_there(scene, name, kind):
    rig, incident = scene(name, 30)
    jobs = rig.world.controller.jobs.values()
    failed = next(job for job in jobs if job.state == "FAILED" and incident.node in job.devices)
    tail, _ = await tail_of(rig, failed.id)
    assert [error.kind for error in (await tail.report()).errors] == [kind]


async def test_a_log_only_grows_and_a_stragglers_steps_take_30_percent_longer(scene):
    rig, incident = scene("slow-steps", 0)
    tail, _ = await tail_of(rig, incident.job.id)
    rig.world.advance(60)
    added = (await tail.read()).decode().splitlines()
    first, last = (float(line.split()[-2]) for line in (tail.text.splitlines()[0], added[-1]))
    assert last / first == pytest.approx(1.3, abs=0.02)


def test_the_rank_that_hangs_has_a_stack_of_its_own_which_only_root_sees(scene):
    rig, incident = scene("hung-job", 10)
    tasks, name = incident.node.machine.tasks, incident.node.name
    dump = "py-spy dump --nonblocking --json --pid"
    assert "Permission Denied" in rig.run(name, f"{dump} {tasks[0].pid}").stderr
    stacks = [json.loads(rig.run(name, f"sudo -n {dump} {tasks[gpu].pid}").stdout) for gpu in range(8)]
    innermost = [stack[0]["frames"][0]["name"] for stack in stacks]
    assert innermost == ["wait" if gpu == incident.gpu else "synchronize" for gpu in range(8)]


def test_a_ranks_environment_has_its_rank_and_the_sites_nccl_settings(scene):
    rig, incident = scene("hung-job", 0)
    task = incident.node.machine.tasks[3]
    answer = rig.run(incident.node.name, f"grep -azxHE '{ALLOWED_LINE}' /proc/{task.pid}/environ")
    variables = variables_by_pid(answer.stdout.encode())[task.pid]
    assert (variables["RANK"], variables["NCCL_DEBUG"]) == (str(task.rank), "WARN")
