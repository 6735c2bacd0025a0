import pytest
from msgspec.structs import replace

from gpuctl.model.storage import Lustre, LustreTarget, Mount, Nfs
from tests.findings.room.scenes import HOME, SCRATCH, logged, node
from tests.findings.scenes import judge, only
from tests.fleet import NOW

HUNG = replace(HOME, state="hung", used_pct=None)
LUSTRE = Mount("/lustre", "10.0.0.2@tcp:/fs", "lustre", True, "ok", lustre=Lustre(9))
EVICTED = "LustreError: 167-0: fs-OST0003-osc-ffff: This client was evicted by fs-OST0003; in progress"
SILENT = "nfs: server nas not responding, still trying"


def test_healthy_read_only_and_deactivated_storage_gives_no_finding():
    images = replace(SCRATCH, path="/images", used_pct=100, read_only=True)
    retired = replace(LUSTRE, lustre=Lustre(9, (LustreTarget("OST0001", "DEACTIVATED"),)))
    assert (
        judge(node(1, HOME, replace(SCRATCH, used_pct=94), images, retired, replace(HOME, state="waiting")))
        == []
    )


def test_a_hung_server_is_one_finding_for_all_its_mounts_and_nodes():
    beneath = replace(HUNG, path="/home/data", source="other:/data")
    projects = replace(HUNG, path="/projects", source="nas:/projects")
    found = only(*(node(n, HUNG, beneath, projects) for n in range(1, 7)), node(7, SCRATCH))
    assert (found.rule, found.severity, found.title) == ("mount-hung", "critical", "/home hangs")
    assert (len(found.nodes), found.jobs) == (6, tuple("123456"))
    assert found.evidence[0] == "gpu-a[01-06]: /home (nas:/home) does not answer statfs"
    assert "server nas" in found.next_step


def test_a_mount_that_hangs_on_one_node_points_at_that_node_s_network():
    found = only(node(1, HOME), node(2, HUNG), node(3, HOME))
    assert (found.nodes, found.evidence[0]) == (("gpu-a02",), "It shows no fault on 2 other nodes")
    assert "serves the others" in found.next_step


def test_an_automounted_hang_is_seen_in_the_kernel_log_until_the_server_is_back():
    auto = replace(HOME, state="unchecked")
    assert only(node(1, auto, kernel=logged(SILENT))).rule == "mount-hung"
    assert judge(node(1, auto, kernel=logged(SILENT, "nfs: server nas OK"))) == []
    assert judge(node(1, replace(auto, nfs=Nfs(calls_per_s=50)), kernel=logged(SILENT))) == []
    assert judge(node(1, HOME, kernel=logged(SILENT))) == []


def test_a_full_shared_file_system_is_one_finding_and_full_disks_are_each_their_own():
    home, scratch = replace(HOME, used_pct=97), replace(SCRATCH, inodes_used_pct=100)
    found = judge(node(1, home, scratch), node(2, home, scratch), node(3, home))
    assert sorted((one.title, one.severity, one.jobs) for one in found) == [
        ("/home is nearly full", "warning", ("1", "2", "3")),
        ("/scratch is full", "critical", ("1",)),
        ("/scratch is full", "critical", ("2",)),
    ]


@pytest.mark.parametrize(
    ("mount", "rule", "evidence"),
    [
        (replace(HOME, state="error", detail="Stale file handle"), "mount-failed", "Stale file handle"),
        (replace(HOME, nfs=Nfs(latency_ms=2400)), "nfs-slow", "2,400 ms"),
        (replace(HOME, nfs=Nfs(retransmit_pct=12)), "nfs-slow", "12%"),
        (replace(LUSTRE, lustre=Lustre(9, (), ("OST0003",))), "lustre-evicted", "OST0003"),
        (
            replace(LUSTRE, lustre=Lustre(9, (LustreTarget("OST0003", "DISCONN"),), ("OST0003",))),
            "lustre-target",
            "OST0003 in state DISCONN",
        ),
    ],
)
def test_each_trouble_of_a_server_is_one_finding(mount, rule, evidence):
    found = only(node(1, mount), node(2, mount))
    assert (found.rule, found.jobs, evidence in found.evidence[0]) == (rule, ("1", "2"), True)


def test_an_eviction_hurts_only_jobs_that_were_there_and_ages_out():
    found = only(node(1, LUSTRE, kernel=logged(EVICTED)), node(2, LUSTRE, kernel=logged(EVICTED, age=900)))
    assert (len(found.nodes), found.jobs, found.since) == (2, ("1",), NOW - 60)
    assert judge(node(1, LUSTRE, kernel=logged(EVICTED, age=4000))) == []


def test_a_long_path_keeps_its_end_and_what_is_wrong():
    found = only(node(1, replace(HUNG, path="/" + "{x}\x1b" * 40 + "/end")))
    assert found.title.endswith("/end hangs")
