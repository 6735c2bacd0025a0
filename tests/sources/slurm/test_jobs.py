import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuctl.config.settings import Settings
from gpuctl.model.errors import UsageError
from gpuctl.model.scheduling import Job
from gpuctl.sources.slurm.jobs import JobNames, argument
from gpuctl.sources.slurm.replies import read_envelope
from gpuctl.sources.slurm.rest import SlurmRest
from gpuctl.sources.slurm.states import is_held

QUEUE = (
    Job("7"), Job("70_1", aliases=("71",)), Job("70_[4-20:2%3]"), Job("80+0"), Job("80+1", aliases=("81",)),
    Job("90_[1,3,5,1...]"),
)  # fmt: skip


def named(text):
    return [job.id for job in JobNames().jobs_named(text, QUEUE)]


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("7", ["7"]),
        ("70", ["70_1", "70_[4-20:2%3]"]),
        ("71", ["70_1"]),
        ("70_6", ["70_6"]),
        ("70_7", []),
        ("7_1", []),
        ("80", ["80+0", "80+1"]),
        ("80+0", ["80+0"]),
        ("81", ["80+1"]),
        ("90_3", ["90_3"]),
        ("90_2", []),
    ],
)
def test_an_id_names_what_scancel_would_reach(text, ids):
    assert named(text) == ids


@pytest.mark.parametrize("text", ["90_11", "90_[1,3,5,1...]"])
def test_tasks_past_the_end_of_a_list_that_was_cut_short_are_not_guessed(text):
    with pytest.raises(UsageError, match="whole array, 90"):
        named(text)


@given(st.text("019_[]-,:%+. u\n", max_size=12))
def test_whatever_is_typed_no_option_or_second_word_reaches_slurm(text):
    try:
        word = argument(text)
    except UsageError:
        return
    assert word[0].isdigit()
    assert set(word) <= set("0123456789_[]-,+")


@pytest.mark.parametrize(
    "reason", ["JobHeldUser", "job requeued in held state", "launch failed requeued held"]
)
def test_a_hold_is_known_by_its_code_or_its_sentence(reason):
    assert is_held("PENDING", reason)
    assert not is_held("PENDING", f"BeginTime,{reason}")


def test_a_cancel_that_failed_with_status_200_is_seen(captures):
    lines = (captures / "slurm-24.11/actions-and-errors-transcript.txt").read_bytes().splitlines()
    said = {read_envelope(line).refusals for line in lines if line.startswith(b'{"status"')}
    assert {"", "Invalid job id specified"} <= said


@pytest.mark.parametrize(
    ("version", "caller", "risky"),
    [(42, "erin", True), (42, None, True), (42, "ada", False), (42, "root", False), (38, "erin", False)],
)
async def test_cancelling_anothers_job_by_rest_is_a_hazard(version, caller, risky):
    rest = SlurmRest(Settings(slurm_url="http://127.0.0.1:1", slurm_user=caller))
    rest._version = version
    assert bool(rest.cancel_hazard(Job("7", user="ada"))) == risky
    await rest.close()
