import re
import shlex

import pytest

from gpuctl.demo.remote import shell
from gpuctl.demo.remote.call import Answer, Call
from gpuctl.demo.state.world import World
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


@pytest.mark.parametrize("line", ["sudo -n true", "env A=b nvidia-smi", "sh -c id"])
def test_any_other_command_is_not_found(run, line):
    answer = run(line)
    assert (answer.status, answer.stdout) == (127, "")
    assert answer.stderr.endswith(": command not found\n")
