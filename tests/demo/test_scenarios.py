"""Each page that wakes an engineer gets one finding: its cause, the jobs that it hurts, and its remedy."""

from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuctl.config.settings import Settings
from gpuctl.demo.launch import SCENARIO_THRESHOLDS, demo_cluster
from gpuctl.demo.state.scenarios import BAD_NIGHT, SCENARIOS
from gpuctl.demo.state.world import World
from gpuctl.model.errors import UsageError
from gpuctl.monitor.cluster import open_cluster
from tests.demo.rig import EPOCH, Rig

LONG_ENOUGH_S = 300  # For the rules about hangs and stragglers to have their say.


class Page(NamedTuple):
    rig: Rig
    finding: object
    node: object
    gpu: object
    job: object

    @property
    def verdict(self):
        return self.finding.rule, self.finding.severity, self.finding.remedy

    @property
    def evidence(self):
        return "\n".join(self.finding.evidence)

    def names_its_gpu_and_job(self):
        gpus = [(ref.node, ref.uuid) for ref in self.finding.gpus]
        return (gpus, self.finding.jobs) == ([(self.node.name, self.gpu.uuid)], (str(self.job.id),))

    def failed_there(self):
        controller = self.rig.world.controller
        jobs = (*controller.jobs.values(), *controller.forgotten)
        return {str(job.id) for job in jobs if self.node in job.devices and job.crashes}


@pytest.fixture
def paged(monkeypatch):
    async def page(name, nodes=32, seconds=LONG_ENOUGH_S, thresholds=None):
        rig = Rig(monkeypatch, SCENARIOS[name], nodes, thresholds=thresholds)
        (finding,) = (await rig.watch(seconds)).findings
        assert list(rig.seen) == [finding.id], "there was a second finding on the way"
        (incident,) = rig.world.incidents
        return Page(rig, finding, incident.node, incident.node.machine.gpus[incident.gpu], incident.job)

    return page


async def test_a_short_gpu_count_is_a_gpu_off_the_bus_that_keeps_its_row(paged):
    page = await paged("gpu-lost")
    assert page.verdict == ("gpu-lost", "critical", "reboot")
    assert page.names_its_gpu_and_job()
    assert page.finding.xids == (79,)
    assert f"Job {page.job.id} hangs" in page.evidence
    assert f"gpuctl repair {page.node.name}" in page.finding.next_step
    assert len(page.rig.monitor.snapshot.nodes[page.node.name].report.gpus) == 8


async def test_xid_48_and_what_follows_it_are_one_incident_that_a_reset_ends(paged):
    page = await paged("xid-48")
    assert page.verdict == ("xid", "critical", "reset")
    assert page.names_its_gpu_and_job()
    assert page.finding.xids == (48, 63, 94, 154)


async def test_a_remap_failure_is_for_the_vendor_with_the_serial_number(paged):
    page = await paged("remap-failure")
    assert page.verdict == ("remap-failed", "critical", "rma")
    assert page.names_its_gpu_and_job()
    assert page.gpu.serial in page.evidence
    assert f"gpuctl drain {page.node.name}" in page.finding.next_step


async def test_a_hung_job_of_512_gpus_has_its_odd_rank_named(paged):
    page = await paged("hung-job", 128, seconds=120, thresholds=SCENARIO_THRESHOLDS)
    (rank,) = page.job.missing_ranks
    assert page.verdict == ("job-hang", "critical", "inspect")
    assert page.names_its_gpu_and_job()
    assert page.finding.title.endswith(f"rank {rank}")
    assert "511 of 512 GPUs" in page.evidence
    assert f"gpuctl requeue {page.job.id}" in page.finding.next_step


async def test_slow_steps_are_one_gpu_held_back_by_heat(paged):
    page = await paged("slow-steps", seconds=120, thresholds=SCENARIO_THRESHOLDS)
    assert page.verdict == ("straggler", "warning", "drain")
    assert page.names_its_gpu_and_job()
    assert page.finding.title == "straggler: heat"


async def test_a_flapping_port_stays_one_finding_whether_it_is_up_or_down(paged):
    page = await paged("port-flapping", seconds=120)
    assert page.verdict == ("port-flapping", "critical", "inspect")
    assert [(port.node, port.device) for port in page.finding.ports] == [
        (page.node.name, f"mlx5_{page.gpu.index}")
    ]
    assert page.finding.jobs == (str(page.job.id),)
    assert f"gpuctl drain {page.node.name}" in page.finding.next_step
    states = set()
    for _ in range(3):
        snapshot = await page.rig.watch(5, beat_s=5)
        states.add(snapshot.nodes[page.node.name].report.ports[page.gpu.index].state)
    assert (states, list(page.rig.seen)) == ({"active", "down"}, [page.finding.id])


async def test_cuda_error_802_is_fabric_manager_and_its_restart_is_the_cure(paged):
    page = await paged("cuda-802", seconds=120)
    assert page.verdict == ("fabric-manager", "critical", "restart")
    assert page.finding.nodes == (page.node.name,)
    assert set() < set(page.finding.jobs) <= page.failed_there()
    assert f"gpuctl restart {page.node.name} nvidia-fabricmanager" in page.finding.next_step
    assert page.rig.run(page.node.name, "sudo -n systemctl restart nvidia-fabricmanager").status == 0
    await page.rig.watch(45)
    assert len(page.node.machine.tasks) == 8


async def test_a_hanging_nvidia_smi_is_a_stalled_driver_with_its_xid_in_sight(paged):
    page = await paged("smi-hangs")
    assert page.verdict == ("nvml-hung", "critical", "reboot")
    assert page.names_its_gpu_and_job()
    assert page.finding.xids == (119,)
    assert page.rig.run(page.node.name, "nvidia-smi -L").takes_s > 600


async def test_out_of_memory_on_an_idle_node_is_a_leak_and_its_kill_is_the_cure(paged):
    page = await paged("leak", seconds=120)
    (leak,) = page.node.machine.tasks.values()
    assert page.verdict == ("leaked-process", "warning", "tell_owner")
    assert [ref.uuid for ref in page.finding.gpus] == [page.gpu.uuid]
    assert set() < set(page.finding.jobs) <= page.failed_there()
    assert f"Job {page.job.id} " in page.evidence
    assert f"pid {leak.pid} of {page.job.user}" in page.evidence
    assert f"gpuctl kill {page.node.name}:{leak.pid}" in page.finding.next_step
    assert page.rig.run(page.node.name, f"sudo -n kill -KILL {leak.pid}").status == 0
    await page.rig.watch(45)
    assert len(page.node.machine.tasks) == 8


async def test_a_mig_node_that_is_invalid_after_a_reboot_has_lost_its_layout(paged):
    page = await paged("mig-invalid", seconds=60)
    assert page.verdict == ("mig-missing", "critical", "inspect")
    assert (page.finding.nodes, page.finding.jobs) == ((page.node.name,), ())
    assert page.job.state == "NODE_FAIL"
    assert f"lists {page.node.gres.total()} devices; the node has 0 MIG devices" in page.evidence
    assert "INVALID_REG" in page.evidence
    assert f"gpuctl mig apply {page.node.name}" in page.finding.next_step


async def test_xid_31_on_40_nodes_is_one_jobs_bug_and_nothing_is_to_be_drained(paged):
    page = await paged("xid-31", 128, seconds=120, thresholds=SCENARIO_THRESHOLDS)
    assert (page.finding.rule, page.finding.remedy, page.finding.xids) == ("xid-app", "tell_owner", (31,))
    assert set(page.finding.nodes) == {node.name for node in page.job.devices}
    assert len(page.finding.nodes) == 40
    assert page.finding.jobs == (str(page.job.id),)
    assert f"Job {page.job.id} hangs" in page.evidence
    assert "gpuctl drain" not in page.finding.next_step


async def test_32_nodes_down_are_one_switch_before_and_after_slurm_gives_them_up(paged):
    page = await paged("switch-down", 128, seconds=210)
    behind = page.rig.world.struck_by(page.rig.world.incidents[0])
    jobs = page.rig.world.controller.jobs.values()
    assert page.verdict == ("outage", "critical", "inspect")
    assert page.finding.title.startswith("32 nodes down")
    assert page.node.switch in page.finding.next_step
    assert set(page.finding.nodes) == {node.name for node in behind}
    assert all(node.down for node in behind)
    assert set(page.finding.jobs) == {str(job.id) for job in jobs if job.state == "NODE_FAIL"} != set()


@pytest.mark.parametrize(("name", "rule"), [("hung-job", "job-hang"), ("slow-steps", "straggler")])
async def test_the_usual_thresholds_find_the_same_within_five_minutes(paged, name, rule):
    assert (await paged(name)).finding.rule == rule


async def test_a_cluster_with_no_fault_raises_nothing_through_checkpoints_and_churn(monkeypatch):
    rig = Rig(monkeypatch, SCENARIOS["healthy"], 32, thresholds=SCENARIO_THRESHOLDS)
    snapshot = await rig.watch(600)
    assert rig.seen == {}
    assert all(node.reach == "ok" for node in snapshot.nodes.values())
    assert rig.world.controller.forgotten


async def test_among_many_faults_no_stalled_or_slow_job_gets_a_finding_of_its_own(monkeypatch):
    rig = Rig(monkeypatch, BAD_NIGHT, 32)
    snapshot = await rig.watch(360)
    biggest = next(one.job for one in rig.world.incidents if one.fault.name == "off-the-bus")
    (finding,) = (finding for finding in snapshot.findings if str(biggest.id) in finding.jobs)
    assert finding.rule == "gpu-lost"
    assert f"Job {biggest.id} hangs" in finding.evidence
    assert not {"job-hang", "straggler"} & {finding.rule for finding in rig.seen.values()}


@settings(max_examples=25)
@given(name=st.sampled_from(list(SCENARIOS)), nodes=st.integers(32, 70), seed=st.integers(0, 1000))
def test_a_scenario_finds_a_victim_at_any_size_and_seed(name, nodes, seed):
    world = World(nodes, seed, EPOCH, SCENARIOS[name])
    assert tuple(incident.fault for incident in world.incidents) == SCENARIOS[name].faults


async def test_a_scenario_is_there_at_the_first_look_over_ssh():
    asked = Settings(interval=0.25, scenario="smi-hangs")
    async with demo_cluster(asked, 32) as demo, open_cluster(*demo) as cluster:
        snapshot = await cluster.monitor.once(samples=1)
    assert [(finding.rule, finding.xids) for finding in snapshot.findings] == [("nvml-hung", (119,))]


@pytest.mark.parametrize(
    ("name", "nodes", "said"), [("hang", 128, ", ".join(SCENARIOS)), ("leak", 8, "at least 32 nodes")]
)
async def test_an_unknown_name_lists_the_scenarios_and_a_small_cluster_is_refused(name, nodes, said):
    with pytest.raises(UsageError, match=said):
        await demo_cluster(Settings(scenario=name), nodes).__aenter__()
