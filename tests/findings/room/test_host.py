import pytest

from gpuctl.findings.rules import judge_fleet
from gpuctl.findings.thresholds import Thresholds
from gpuctl.model.chassis import Chassis, Fan, MemoryErrors
from gpuctl.model.history import History
from gpuctl.model.storage import Disk, Storage
from tests import fleet
from tests.findings.room.scenes import logged, node, with_host_readings
from tests.findings.scenes import judge, only

IO_ERROR = "I/O error, dev nvme1n1, sector 8 op 0x0:(READ)"
FATAL = "mce: [Hardware Error]: CPU 1: Machine Check Exception: 5 Bank 7: be00000000010090"
CORRECTED = "mce: [Hardware Error]: Machine check events logged"
KILL = "oom-kill:constraint=CONSTRAINT_{},task_memcg=/slurm/uid_1/job_{}/step_0,task=python,pid=9,uid=1"


def memory(*counts):
    return Chassis(memory_errors=MemoryErrors(*counts))


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        ({"kernel": logged(IO_ERROR)}, ("warning", "disk nvme1n1 has I/O errors")),
        (
            {"kernel": logged(IO_ERROR), "storage": Storage(disks=(Disk("nvme1n1", state="dead"),))},
            ("critical", "disk nvme1n1 is dead"),
        ),
        (
            {"storage": Storage(disks=(Disk("sda", temp_c=80, temp_limit_c=80),))},
            ("warning", "disk sda is too hot"),
        ),
        (
            {"chassis": memory(0, 1), "kernel": logged(FATAL)},
            ("critical", "host memory has uncorrected errors"),
        ),
        ({"kernel": logged(FATAL, age=90_000)}, ("critical", "uncorrected machine check")),
        ({"chassis": memory(5000, 0)}, ("warning", "host memory has many corrected errors")),
        ({"kernel": logged(CORRECTED)}, ("info", "corrected machine check")),
        ({"chassis": Chassis(fans=(Fan("a", 0, True), Fan("b", 9000)))}, ("warning", "1 fan has failed")),
        ({"kernel": logged(KILL.format("NONE", 1))}, ("warning", "ran out of memory, killed python")),
    ],
)
def test_each_fault_of_a_host_is_one_finding(report, expected):
    found = only(node(1, **report), node(2))
    assert ((found.severity, found.title), found.nodes) == (expected, ("gpu-a01",))
    assert found.jobs == (() if found.severity == "info" else ("1",))


def test_old_events_and_a_few_corrected_errors_are_no_finding():
    old = logged(IO_ERROR, CORRECTED, KILL.format("NONE", 1), KILL.format("MEMCG", 1), age=90_000)
    disks = (Disk("nvme0n1", state="live", temp_c=70, temp_limit_c=80), Disk("vda", temp_c=99))
    assert judge(node(1, kernel=old, chassis=memory(30, 0), storage=Storage(disks=disks))) == []


def test_the_failing_module_is_named_in_the_next_step():
    assert "have DIMM_A1 replaced" in only(node(1, chassis=memory(0, 2, "DIMM_A1"))).next_step


def test_a_job_over_its_limit_is_one_finding_under_the_scheduler_s_id():
    kernel = logged(KILL.format("MEMCG", 7017))
    found = only(
        node(1, kernel=kernel), node(2, kernel=kernel), jobs=[fleet.job("7002_15", aliases=("7017",))]
    )
    assert (found.rule, found.remedy, found.jobs, len(found.nodes)) == (
        "oom-limit",
        "tell_owner",
        ("7002_15",),
        2,
    )


def test_memory_pressure_counts_only_on_live_nodes():
    snapshot = fleet.snapshot(node(1), node(2), node(3, fields={"reach": "unreachable"}))
    snapshot = with_host_readings(snapshot, "mem_pressure_pct", [9.9, 35, 35])
    (found,) = judge_fleet(snapshot, History(), Thresholds())
    assert (found.rule, found.nodes, found.jobs) == ("memory-pressure", ("gpu-a02",), ("2",))
