import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuctl.demo.remote import shell
from gpuctl.demo.remote.call import Answer, Call
from gpuctl.demo.state.world import World
from gpuctl.sources.fabric.ibstat import read_ibstat
from gpuctl.sources.slurm import queries

EPOCH = 1_800_000_000  # 2027-01-15T08:00:00Z


@pytest.fixture
def world():
    return World(128, 1, EPOCH)


@pytest.fixture
def run(world):
    return lambda line: shell.run(Call(world, "login1", "me", shlex.split(line), {}))


def shown(run, name):
    return re.search(rf"NodeName={name} .*", run("scontrol --details --oneliner show node").stdout)[0]


def keys(record):
    return list(dict.fromkeys(re.findall(r"(?:^|\s)([A-Z][\w:/]*)=", record)))


@pytest.mark.parametrize(
    ("argv", "capture", "between"),
    [
        (queries.NODES, "scontrol-show-node-d-oneliner.txt", "\n"),
        (queries.JOB_DETAILS, "scontrol-show-job-d-oneliner.txt", "\n"),
        (queries.PARTITIONS, "scontrol-show-partition.txt", "\n\n"),
        (queries.RESERVATIONS, "scontrol-show-res.txt", "\n\n"),
        (queries.TOPOLOGY, "scontrol-show-topology.txt", "\n"),
    ],
)
def test_every_record_has_the_keys_of_a_real_one_in_their_order(run, captures, argv, capture, between):
    real = [keys(record) for record in (captures / "slurm-24.11" / capture).read_text().split(between)]
    ours = {tuple(keys(record)) for record in run(shlex.join([*argv, "--oneliner"])).stdout.splitlines()}
    assert ours
    for record in ours:
        assert any(list(record) == [key for key in theirs if key in record] for theirs in real), record


@pytest.mark.parametrize(
    "line",
    [
        "scontrol update nodename=gpu-a03 state=drain",
        "scontrol update nodename=gpu-a03 state=resume",
        "scontrol update nodename=nope state=drain reason=x",
    ],
)
def test_a_refused_update_says_what_real_slurm_said(run, captures, line):
    transcript = (captures / "slurm-24.11/actions-and-errors-transcript.txt").read_text()
    answer = run(line)
    assert answer.status == 1
    assert f"$ {line}\n{answer.stderr}(exit 1)\n" in transcript


@pytest.mark.parametrize("state", ["RESUME", "UNDRAIN"])
def test_a_drain_shows_who_why_and_when_until_it_is_lifted(run, state):
    assert run("scontrol update NodeName=gpu-a01 State=DRAIN 'Reason=\"fan | 3\"'") == Answer()
    assert "State=ALLOCATED+DRAIN " in shown(run, "gpu-a01")
    assert shown(run, "gpu-a01").endswith("Reason=fan | 3 [me@2027-01-15T08:00:00]")
    assert run(f"scontrol update NodeName=gpu-a01 State={state}") == Answer()
    assert "State=ALLOCATED " in shown(run, "gpu-a01")
    assert "Reason=" not in shown(run, "gpu-a01")


def test_an_update_changes_the_nodes_that_exist_and_fails_for_the_rest(run):
    assert run("scontrol update NodeName=gpu-a01,nope,gpu-a[02-03] State=DRAIN Reason=x").status == 1
    assert all("+DRAIN" in shown(run, f"gpu-a0{slot}") for slot in (1, 2, 3))


def test_undraining_a_node_that_is_down_leaves_it_down(world, run):
    world.advance(400)
    name = next(node.name for node in world.controller.nodes.values() if node.down)
    assert run(f"scontrol update NodeName={name} State=UNDRAIN") == Answer()
    assert "State=DOWN+NOT_RESPONDING " in shown(run, name)


@pytest.fixture
def machine(world):
    return world.controller.nodes["gpu-a01"].machine


@pytest.fixture
def on_node(world):
    return lambda line: shell.run_line(Call(world, "gpu-a01", "me", [], {}), line)


@pytest.mark.parametrize(
    "line",
    ["sudo -n true", "sudo -n nvidia-smi -r", "sudo -n tee -a /etc/passwd", "sudo -n systemctl stop sshd"],
)
def test_sudo_admits_only_what_the_sample_sudoers_does(on_node, line):
    assert on_node(line) == Answer(stderr="sudo: a password is required\n", status=1)


@pytest.mark.parametrize(
    "line", ["nvidia-smi -r -i 0", "nvidia-smi -i 0 -pl 300", "systemctl stop slurmd", "kill -KILL {pid}"]
)
def test_nothing_changes_without_root(on_node, machine, line):
    revision = machine.revision
    assert on_node(line.format(pid=machine.tasks[0].pid)).status
    assert machine.revision == revision


def test_a_reset_is_refused_while_anything_holds_the_gpu(on_node, machine):
    uuid = machine.gpus[0].uuid
    letting_go = (
        f"sudo -n kill -TERM {machine.tasks[0].pid}",
        "sudo -n systemctl stop nvidia-dcgm",
        f"sudo -n nvidia-smi -i {uuid} -pm 0",
    )
    for line in letting_go:
        assert "In use by another client" in on_node(f"sudo -n nvidia-smi -r -i {uuid}").stdout
        assert on_node("sudo -n fuser /dev/nvidia0").stdout
        assert on_node(line).status == 0
    assert on_node("sudo -n fuser /dev/nvidia0").status == 1
    assert "successfully reset" in on_node(f"sudo -n nvidia-smi -r -i {uuid}").stdout


def test_ibstat_is_read_to_the_state_of_each_port(on_node, machine):
    machine.change_port(2, state="down", phys_state="Polling", rate_gbps=None)
    read = read_ibstat(on_node("ibstat").stdout)
    assert [(one.state.state, one.state.guid) for one in read] == [(p.state, p.guid) for p in machine.ports]
    assert [rail for rail, one in enumerate(read) if one.sm_lid is None] == [2]


def test_a_mig_node_comes_back_from_a_reboot_without_its_instances_and_cannot_be_resumed(world, run):
    name = world.controller.partitions["mig"][0].name
    run(f"ipmitool -H {name}-bmc chassis power cycle")
    world.advance(10)
    assert "+DRAIN+INVALID_REG" in shown(run, name)
    assert run(f"scontrol update NodeName={name} State=RESUME").status == 1


def test_some_waiting_tasks_of_an_array_can_be_cancelled_alone(world, run):
    array = next(job for job in world.controller.jobs.values() if len(job.array_tasks) > 300)
    waiting = len(array.array_tasks)
    assert run(f"scancel {array.id}_[290-292,299]") == Answer()
    (cancelled,) = (job for job in world.controller.jobs.values() if job.state == "CANCELLED")
    assert (cancelled.array_tasks, len(array.array_tasks)) == ([290, 291, 292, 299], waiting - 4)


WORDS = st.sampled_from(
    [*shell.NODE_COMMANDS, *shell.LOGIN_COMMANDS, "", "-n", "-c", "-i", "-o", "-p", "-q", "-L", "-lgip",
     "mig", "0", "²", "4211", "4211+7", "4211_[", "show", "create", "delete", "reboot", "requeue", "hold",
     "update", "gpu-a01", "gpu-[", "--query-gpu=", "--format=csv", "--jobid=4211", "is-active", "'"]
)  # fmt: skip


@given(host=st.sampled_from(["login1", "gpu-a01"]), lines=st.lists(st.lists(WORDS, max_size=4), min_size=10))
def test_whatever_is_typed_gets_an_answer_and_the_cluster_goes_on(host, lines):
    world = World(2, 1, EPOCH)
    for words in lines:
        assert 0 <= shell.run(Call(world, host, "me", words, {})).status <= 255
    world.advance(30)
    for node in world.controller.nodes.values():
        assert node.free.total() == len(node.machine.devices) - len(node.holders)


@pytest.mark.parametrize("line", ["env A=b nvidia-smi", "sh -c ls"])
def test_any_other_command_is_not_found(run, line):
    answer = run(line)
    assert (answer.status, answer.stdout) == (127, "")
    assert answer.stderr.endswith(": command not found\n")
