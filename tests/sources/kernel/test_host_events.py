import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuctl.probe.kernel.watch import _OF_THE_HOST
from gpuctl.sources.kernel.host_events import MAX_PER_KIND, HostEventLog
from gpuctl.sources.kernel.prefixes import bare_message

SUMMARY = (
    "oom-kill:constraint={},nodemask=(null),cpuset=task_0,mems_allowed=0-1,global_oom,"
    "task_memcg=/system.slice/slurmstepd.scope/job_4211/step_0/user/task_0,task=pt_data(0),pid={},uid=1001"
)
KILLED = (
    "{}: Killed process {} (pt_data(0)) total-vm:9kB, anon-rss:8kB, file-rss:0kB, shmem-rss:0kB, UID:1001"
)
MCE = "mce: [Hardware Error]: CPU 12: Machine Check{}: 5 Bank 7: {}00000000010090"


def events(*lines):
    log = HostEventLog()
    for at, line in enumerate(lines):
        log.add(line, at)
    return log.events


def test_the_captured_oom_kills_are_read_to_their_victims(corpus):
    def kills(name):
        found = events(*(corpus / "kernel-log" / name).read_text().splitlines())
        return [(event.kind, event.subject, event.pid, event.count) for event in found]

    assert kills("journal_oom-kill-memcg-pod.excerpt.log") == [("oom_limit", "pt_main_thread", 461754, 1)]
    assert kills("dmesg-decode-iso_xid13_oom.log") == [
        ("oom", "python", 456, 1),
        ("oom", "httpd", 123, 2),
        ("oom_limit", "node", 863987, 1),
    ]


def test_no_other_captured_log_shows_a_fault_of_the_host(corpus):
    files = [file for file in (corpus / "kernel-log").glob("*.log") if "oom" not in file.name]
    found = [event for file in files for event in events(*file.read_text(errors="replace").splitlines())]
    assert len(files) > 10
    assert [event for event in found if event.kind != "link_down"] == []


@pytest.mark.parametrize(
    ("line", "read"),
    [
        (SUMMARY.format("CONSTRAINT_NONE", 7), ("oom", "pt_data(0)", False)),
        (KILLED.format("Memory cgroup out of memory", 7), ("oom_limit", "pt_data(0)", False)),
        (MCE.format(" Exception", "be"), ("machine_check", None, True)),
        (MCE.format("", "8c"), ("machine_check", None, False)),
        ("mce: [Hardware Error]: Machine check events logged", ("machine_check", None, False)),
        ("critical medium error, dev nvme2n1, sector 8 op 0x0:(READ)", ("disk_error", "nvme2n1", False)),
        ("blk_update_request: I/O error, dev sda, sector 0 op 0x1:(WRITE)", ("disk_error", "sda", False)),
        ("nvme nvme3: controller is down; will reset: CSTS=0xffffffff", ("disk_error", "nvme3", False)),
        ("EXT4-fs error (device md0): ext4_journal_check_start:83: comm x", ("disk_error", "md0", False)),
        ("nfs: server 10.0.0.2 not responding, still trying", ("nfs_silent", "10.0.0.2", False)),
        ("nfs: server 10.0.0.2 OK", ("nfs_back", "10.0.0.2", False)),
        (
            "LustreError: 167-0: fs-OST0003-osc-ffff9a0c: This client was evicted by fs-OST0003; in progress",
            ("lustre_eviction", "fs-OST0003", False),
        ),
        ("mlx5_core 0000:1a:00.0 ib0: Link down", ("link_down", "ib0", False)),
    ],
)
def test_a_message_passes_the_probe_s_filter_and_is_read(line, read):
    (event,) = events(line)
    assert (event.kind, event.subject, event.fatal) == read
    assert _OF_THE_HOST.match(line.encode())


@pytest.mark.parametrize(
    "line",
    [
        "I/O error, dev loop3, sector 0 op 0x0:(READ)",
        "operation not supported error, dev nvme0n1, sector 8 op 0x9:(WRITE_ZEROES)",
        "evil[7]: segfault in Out of memory: Killed process 1 (init)",
    ],
)
def test_lookalikes_are_no_event(line):
    assert events(line) == ()


def test_the_two_lines_of_a_kill_count_once_and_name_the_job():
    lines = [
        line
        for pid in (7, 8)
        for line in (SUMMARY.format("CONSTRAINT_NONE", pid), KILLED.format("Out of memory", pid))
    ]
    (kill,) = events(*lines)
    assert (kill.job, kill.count, kill.pid, kill.at, kill.last_at) == ("4211", 2, 8, 0, 2)


def test_a_flood_of_one_kind_displaces_only_its_own():
    found = events(MCE.format("", "be"), *(f"I/O error, dev sd{n}, sector 0" for n in range(500)))
    assert (len(found), found[0].kind, found[-1].subject) == (MAX_PER_KIND + 1, "machine_check", "sd499")


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text(st.characters(exclude_categories=["Cs"]), max_size=15))
def test_a_victim_s_name_cannot_change_what_is_read(name):
    line = bare_message(SUMMARY.format("CONSTRAINT_NONE", 7).replace("pt_data(0)", name))
    (kill,) = events(line)
    assert (kill.kind, kill.pid, kill.job) == ("oom", 7, "4211")
