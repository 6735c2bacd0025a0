import json

import pytest

from gpuctl.model.burnin.suite import Suite
from gpuctl.sources.burnin.readers import measure
from gpuctl.transport.host import Result
from tests.sources.burnin import outputs


def read(reader, out="", err="", status=0, **keys):
    return measure(Suite(name="x", reader=reader, **keys), Result(status, out.encode(), err.encode()))


def test_dcgm_4_is_read_past_a_banner():
    passed = read("dcgm-diag", "Welcome\n" + outputs.dcgm_4(Deployment="Pass", Hardware="Pass"))
    assert (passed.fault, passed.parts["passed"]) == (None, 2)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (
            outputs.dcgm_4(Hardware="Fail"),
            "1 test failed: hardware on GPU 3: GPU 3 has 2 uncorrectable errors",
        ),
        (outputs.dcgm_4(Hardware="Warn"), "1 test failed: hardware on GPU 3"),
        (outputs.dcgm_4(Deployment="Pass", Stress="Skip"), "the diagnostic ran no test of Stress"),
        (outputs.dcgm_4(), "the diagnostic ran no test"),
        ('{"DCGM Diagnostic": {"runtime_error": "busy"}}', "the diagnostic did not run: busy"),
        ("{}", "its output has no whole result"),
        ("[" * 100_000, "its output has no whole result"),
    ],
    ids=range(7),
)
def test_a_diagnostic_that_failed_or_did_not_run_is_no_pass(text, fault):
    assert read("dcgm-diag", text).fault == fault


def test_nccl_ranks_that_never_met_are_no_pass():
    assert (read("nccl", outputs.nccl()).value, read("nccl", outputs.nccl()).notes) == (431.2, ())
    assert "each rank ran by itself" in read("nccl", outputs.nccl() * 16).fault


def test_hpl_mxp_gives_the_rate_to_report_and_not_that_of_lu():
    found = read("hpl-mxp", outputs.hpl_mxp())
    assert (found.value, found.parts) == (400_000, {"LU": 1_600_000, "residual": 5.1e-4})
    assert "residual check failed" in read("hpl-mxp", outputs.hpl_mxp("FAILED")).fault
    assert read("hpl-mxp", outputs.hpl_mxp().partition("    LU")[0]).fault


def test_the_slowest_port_counts_and_one_with_no_table_is_no_pass():
    both = outputs.perftest("mlx5_0", 390.1) + outputs.perftest("mlx5_3", 196.4)
    assert (read("perftest", both).value, read("perftest", both).notes) == (196.4, ("slowest: mlx5_3",))
    assert read("perftest", both + " Dual-port : OFF  Device : mlx5_4\n").fault


def test_fio_that_met_an_error_or_moved_nothing_is_no_pass():
    def report(error, moved):
        way = {"io_bytes": moved, "bw_bytes": moved}
        return json.dumps({"jobs": [{"jobname": "j", "error": error, "read": {}, "write": way}]})

    assert read("fio", report(0, 5_000_000)).parts == {"write": 5}
    assert "error 84" in read("fio", report(84, 5_000_000), status=1).fault
    assert "nothing" in read("fio", report(0, 0)).fault


def test_a_good_result_from_a_program_that_ended_badly_is_no_pass():
    err = "Segmentation fault\nsrun: error: gpu-a01: task 0: Exited with exit code 139\n"
    assert read("nccl", outputs.nccl(), err, 139).fault == "it ended with status 139: Segmentation fault"
    assert "time limit of 600 s" in read("nccl", outputs.nccl(), status=124).fault


@pytest.mark.parametrize(
    "said",
    [
        "gpuctl: 1: tool: not found",
        "gpuctl: line 1: tool: command not found",
        "timeout: failed to run command 'tool': No such file or directory",
        "xhpl: error while loading shared libraries: tool: cannot open shared object file",
    ],
)
def test_a_missing_tool_is_named_whatever_the_status(said):
    found = read("status", err=said + "\n")
    assert (found.missing, found.fault) == (True, "tool is not installed")


def test_a_complaint_of_the_login_shell_is_no_missing_tool():
    assert read("status", err="/home/erin/.bashrc: line 3: module: command not found\n").fault is None


def test_a_sites_pattern_takes_the_lowest_match():
    def site(text):
        return read("regex", text, pattern=r"^Triad: +(\S+)", unit="GB/s", must="Validates", must_not="Xid.*")

    found = site("Triad: 30.5\nTriad: 2.9e1\nValidates")
    assert (found.value, found.unit, found.fault) == (29, "GB/s", None)
    assert site("Triad: 30.5").fault == "its output lacks 'Validates'"
    assert site("Triad: 30.5\nValidates\nXid 79").fault == "its output has 'Xid 79'"
    assert "'1,5', which is not a number" in site("Triad: 1,5\nValidates").fault
    assert "'nan', which is not a number" in site("Triad: nan\nValidates").fault
    assert site("Triad: 0\nValidates").fault == "it measured 0"
    assert site("Validates").fault == "its output has no whole result"
