import pytest

from gpuctl.model.errors import SourceError, UsageError
from gpuctl.model.scheduling import ScheduledNode
from gpuctl.sources.slurm.changes import drain_reason, resume_word
from gpuctl.sources.slurm.ids import JobId, job_order, parse_job_id
from gpuctl.sources.slurm.records import Holding, Parsed, read_each
from gpuctl.sources.slurm.states import job_state, node_state
from tests.sources.slurm.samples import record


@pytest.mark.parametrize(
    ("text", "state", "flags"),
    [
        ("MIXED+DRAIN", "draining", "drain"),
        ("IDLE+DRAIN", "drained", "drain"),
        ("IDLE+COMPLETING+DRAIN", "draining", "completing drain"),
        ("IDLE+COMPLETING", "idle", "completing"),
        ("DOWN+DRAIN+NOT_RESPONDING", "down", "drain not_responding"),
        ("IDLE+DRAIN+INVALID_REG", "drained", "drain invalid"),
        ("ALLOCATED+FAIL", "draining", "fail"),
        ("IDLE+CLOUD+POWERED_DOWN", "powered_down", "cloud powered_down"),
        ("DOWN+CLOUD+POWERED_DOWN", "down", "cloud powered_down"),
        ("ALLOCATED+CLOUD+POWERING_UP", "allocated", "cloud powering_up"),
        ("IDLE+MAINTENANCE+RESERVED", "idle", "maintenance reserved"),
        ("DOWN+REBOOT_ISSUED", "down", "rebooting"),
        ("idle~", "powered_down", "powered_down"),
        ("DOWN*+DRAIN", "down", "not_responding drain"),
        ("FUTURE+SOMETHING_NEW", "unknown", ""),
    ],
)
def test_a_node_has_one_state_and_its_flags(text, state, flags):
    assert node_state(text) == (state, frozenset(flags.split()))


def test_a_jobs_flag_outranks_its_state():
    assert job_state(["CANCELLED", "COMPLETING"]) == ("completing", "COMPLETING")
    assert job_state(["RUNNING", "POWER_UP_NODE"]) == ("running", "RUNNING")
    assert job_state(["NEW"]) == ("unknown", "NEW")


def test_job_ids_keep_their_parts():
    assert parse_job_id("7001+1") == JobId(7001, component=1)
    assert parse_job_id("7002_15") == JobId(7002, task="15")
    assert parse_job_id("7003.batch") == JobId(7003, step="batch")
    ordered = ["9", "10_2", "10_11", "10_[12-20%2]", "11+0", "11+1"]
    assert sorted(ordered[3:] + ordered[:3], key=job_order) == ordered


@pytest.mark.parametrize(
    ("fields", "count"),
    [
        ({"per_node": "N/A", "tres": "cpu=96,node=2,gres/gpu=12,gres/gpu:h100=12"}, 12),
        ({"per_job": "gres/gpu:3", "node_count": 2}, 3),
        ({"per_node": "gres:gpu:8", "node_count": 5}, 40),
        ({"per_task": "cpu=4,gres/gpu=2", "task_count": 3}, 6),
        ({"per_socket": "gres/gpu:2"}, None),
        ({"tres": "cpu=1"}, 0),
    ],
)
def test_gpus_are_counted_however_they_were_asked_for(fields, count):
    assert record(state=["PENDING"], **fields).to_job(Holding()).gpus_total == count


def test_a_node_can_name_a_job_by_its_number_or_its_sluid():
    assert record("9", id="4_1").to_job(Holding(sluid="sEKNKTV3WPV500")).aliases == ("9", "sEKNKTV3WPV500")


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({}, "/scratch/slurm-7.out"),
        ({"id": "4_1", "output": "/scratch/slurm-7.out"}, "/scratch/slurm-4_1.out"),
        ({"id": "4_1", "output": "%u/%x.%A.%3a.%j.%N.100%%"}, "/scratch/ada/train.4.001.7.n1.100%"),
        ({"name": "%j", "output": "/logs/%x"}, "/logs/%j"),
        ({"id": "4_[2-9]"}, None),
        ({"output": "%N", "nodes": ("n1", "n2")}, None),
        ({"output": "%x" * 100, "name": "n" * 100}, None),
        ({"batch": False}, None),
    ],
)
def test_the_output_path_is_filled_in_or_unknown(fields, path):
    assert record(**fields).to_job(Holding()).output == path


def test_a_bad_record_is_counted_but_only_bad_ones_are_no_answer():
    assert read_each(["1", "x", "3"], int, "jobs") == Parsed((1, 3), skipped=1)
    with pytest.raises(SourceError, match="None of Slurm's jobs"):
        read_each(["x"], int, "jobs")


def node_in(text):
    state, flags = node_state(text)
    return ScheduledNode("n1", state, flags=flags)


def test_resume_is_used_only_where_undrain_is_not_enough():
    states = ["IDLE+DRAIN", "MIXED+DRAIN+REBOOT_REQUESTED", "DOWN", "DOWN+DRAIN", "IDLE+FAIL"]
    assert [resume_word(node_in(state)) for state in states] == ["UNDRAIN"] * 2 + ["RESUME"] * 3
    with pytest.raises(SourceError, match="restart slurmd"):
        resume_word(node_in("IDLE+DRAIN+INVALID_REG"))


@pytest.mark.parametrize("reason", ["", " \n", "x" * 2000])
def test_an_empty_or_huge_drain_reason_is_refused(reason):
    with pytest.raises(UsageError, match="reason"):
        drain_reason(reason)
