"""The readers of squeue and scontrol, on text that strangers had a hand in."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuctl.model.errors import SourceError
from gpuctl.sources.slurm import scontrol
from gpuctl.sources.slurm.holdings import read_holdings
from gpuctl.sources.slurm.queries import JOB_FIELDS
from gpuctl.sources.slurm.records import Holding
from gpuctl.sources.slurm.squeue import read_queue
from tests.sources.slurm.samples import record, utc

MARK = "qwertyui"
TIME = "2025-03-01T12:00:00"


def table(*rows):
    header = {field: field.upper() for field in JOB_FIELDS}
    return "".join("".join(f"{row.get(f, '')}|{MARK}" for f in JOB_FIELDS) + "\n" for row in (header, *rows))


def row(number, **fields):
    return {"JobID": number, "JobArrayID": number, "State": "PENDING"} | fields


def detail(number, name, index, comment="", mark=MARK):
    return (
        f"JobId={number} JobName={name} UserId=ada(1) JobState=RUNNING SubmitTime={TIME}{mark} "
        f"StartTime={TIME}{mark} JOB_GRES=gpu:1   Nodes=n1 CPU_IDs=0 Mem=1 GRES=gpu:1(IDX:{index}) "
        f"MinCPUsNode=1 Comment={comment} StdOut=/x\n"
    )


def queued(number, name):
    return record(number, name=name, submitted_at=utc(TIME), started_at=utc(TIME))


FORGERIES = [
    *"\n| x",
    " JobState=RUNNING",
    " UserId=ada(1)",
    " SLUID=sEKNKTV3WPV500",
    " MinCPUsNode=1",
    " Nodes=n1 CPU_IDs=0 Mem=1 GRES=gpu:1(IDX:7)",
    *(f"\nJobId={number} JobName=" for number in "123"),
    *("\n" + detail(number, "x", 7, mark="guessed") for number in "123"),
]
hostile = st.lists(st.sampled_from(FORGERIES), max_size=4).map("".join)


@given(st.lists(hostile | st.text(), min_size=1, max_size=3), hostile)
def test_no_name_or_login_noise_changes_the_queue(texts, noise):
    rows = [row(str(number), Name=text, Command=text) for number, text in enumerate(texts, 1)]
    jobs = read_queue(noise + table(*rows) + noise, MARK).items
    assert [(job.id, job.name, *job.state) for job in jobs] == [
        (r["JobID"], r["Name"], "PENDING") for r in rows
    ]


@given(st.lists(st.tuples(hostile, hostile), min_size=3, max_size=3))
def test_no_name_or_comment_changes_what_a_job_holds(texts):
    jobs = dict(zip("123", texts, strict=True))
    text = "".join(detail(number, name, number, comment) for number, (name, comment) in jobs.items())
    holdings = read_holdings(text, MARK, [queued(number, name) for number, (name, _) in jobs.items()])
    assert holdings == {number: Holding({"n1": f"gpu:1(IDX:{number})"}) for number in jobs}


def test_a_job_too_new_for_squeue_cannot_give_its_gpus_to_another():
    text = detail(1, "x", 1) + detail(2, "\nJobId=1 JobName=x", 7)
    assert read_holdings(text, MARK, [queued("1", "x")]) == {}


def test_a_job_that_restarted_between_the_two_commands_waits_for_the_next_read():
    earlier = record("1", name="x", submitted_at=utc(TIME), started_at=utc(TIME) - 500)
    assert read_holdings(detail(1, "x", 1), MARK, [earlier]) == {}


def test_a_sluid_is_kept():
    text = detail(1, "x SLUID=sEKNKTV3WPV500", 1)
    assert read_holdings(text, MARK, [queued("1", "x")])["1"].sluid == "sEKNKTV3WPV500"


def test_a_bad_row_costs_only_itself():
    queue = read_queue(table(row("1"), row("2", NodeList="n[1-"), row("?"), row("4")), MARK)
    assert ([job.id for job in queue.items], queue.skipped) == (["1", "4"], 2)


def test_only_slurms_own_words_mean_that_there_is_nothing():
    assert read_queue(table(), MARK).items == ()
    assert read_holdings("No jobs in the system\n", MARK, []) == {}
    assert scontrol.read_reservations("Welcome\nNo reservations in the system\n") == ()


@pytest.mark.parametrize("text", ["", "Welcome to the cluster\n", table(row("1"))[:-30]])
@pytest.mark.parametrize(
    "read",
    [
        lambda text: read_queue(text, MARK),
        lambda text: read_holdings(text, MARK, []),
        lambda text: scontrol.read_nodes(text, MARK),
        scontrol.read_partitions,
        scontrol.read_reservations,
    ],
)
def test_no_answer_is_never_an_empty_list(read, text):
    with pytest.raises(SourceError):
        read(text)


def node(name, state, tail="", boot=TIME + MARK):
    return f"NodeName={name} Arch=x86_64\n   State={state}\n   BootTime={boot}\n{tail}\n"


def test_a_reason_left_over_after_a_resume_is_dropped():
    text = node("n1", "MIXED+NOT_RESPONDING", f"   Reason=old [root@{TIME}{MARK}]\n")
    (resumed,) = scontrol.read_nodes(text, MARK).items
    assert (resumed.reason, resumed.reason_by, resumed.reason_at) == (None, None, None)


def test_a_reason_cannot_forge_its_author():
    tail = f"   Reason=a [bob@{TIME}] State=IDLE [ada@corp@{TIME}{MARK}]\n          more\n   Comment=c\n"
    (drained,) = scontrol.read_nodes("motd" + node("n1", "IDLE+DRAIN", tail), MARK).items
    assert (drained.state, drained.reason) == ("drained", f"a [bob@{TIME}] State=IDLE more")
    assert (drained.reason_by, drained.reason_at) == ("ada@corp", utc(TIME))


@pytest.mark.parametrize("boot", [TIME, "None"])
def test_a_comment_cannot_change_another_node(boot):
    comment = "   Comment=x\n\n" + node("n1", "IDLE", boot=boot)
    nodes = scontrol.read_nodes(node("n1", "DOWN") + node("n2", "IDLE", comment), MARK).items
    assert [(each.name, each.state) for each in nodes] == [("n1", "down"), ("n2", "idle")]


def test_only_a_node_that_never_booted_and_follows_a_comment_is_in_doubt():
    cold = [node(name, "IDLE+CLOUD", boot="None") for name in ("c1", "c2", "c3", "c4")]
    text = cold[0] + node("n1", "IDLE", "   Comment=x\n") + cold[1] + cold[2] + node("n2", "IDLE") + cold[3]
    assert scontrol.doubtful_nodes(text, MARK) == {"c2", "c3"}
