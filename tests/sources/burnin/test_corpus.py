"""Each expected figure is as it stands in the file."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuctl.model.burnin.suite import Suite
from gpuctl.sources.burnin.readers import measure
from gpuctl.transport.host import Result

TESTS = "nccl/nccl-tests_"
GIB = 1 << 30


def diag(passed, skipped=0, failed=0):
    return "dcgm-diag", None, {"passed": passed, "skipped": skipped, "failed": failed}


def nccl(busbw, size, average, ranks=None):
    return "nccl", busbw, {"bytes": size, "average": average, "ranks": ranks}


EXPECTED = {
    "dcgm/dcgmi-diag-r1.json": diag(9),
    "dcgm/dcgmi-diag-r2.json": diag(11),
    "dcgm/dcgmi-diag-r3_pass-skip.json": diag(15, skipped=1),
    "dcgm/dcgmi-diag_fail_structure-broken-on-purpose.json": diag(10, failed=1),
    "dcgm/dcgmi-discovery.txt": ("dcgm-discovery", 1, {"GPU": 1, "NvSwitch": 0}),
    "dcgm/dcgmi-dmon.txt": ("dcgm-dmon", 0.998, {"GPU 0 TENSO": 0.885, "GPU 0 DRAMA": 0.306}),
    "dcgm/dcgmi-health.json": ("dcgm-health", None, {}),
    "dcgm/dcgmi-nvlink-errors_h800.excerpt.json": ("dcgm-nvlink", None, {"Link 1 CRC FLIT Error": 0}),
    "infiniband/ib_write_bw_loopback.txt": ("perftest", 23240.68 * 2**20 * 8 / 1e9, {}),
    "nccl/gpu-burn.log": ("gpu-burn", 16890, {}),
    "nccl/hpcg_nvidia-k80.log": ("hpcg", 202.6, {"SpMV": 178.3, "SymGS": 246.8, "total": 228.0}),
    "nccl/hpcg_report.txt": ("hpcg", 1.94783, {}),
    "nccl/hpl_2.3.log": ("hpl", 8126.1, {"N": 384000, "residual": 4.12139792e-03}),
    "nccl/hpl_intel.log": ("hpl", 668.032, {"N": 82081, "residual": 3.59653282e-03}),
    f"{TESTS}allgather_a100_x8.log": nccl(223.39, 8 * GIB, 58.2651, 8),
    f"{TESTS}allreduce_a100_x8.log": nccl(235.26, 8 * GIB, 68.4048, 8),
    f"{TESTS}alltoall_a100_x8.log": nccl(224.31, 8 * GIB, 58.6481, 8),
    f"{TESTS}k80_2-nodes.log": nccl(0.61, GIB, 0.565546, 2),
    f"{TESTS}mpirun-tagged.excerpt.log": nccl(437.79, 2 * GIB, 52.9753),
    f"{TESTS}reducescatter_a100_x8.log": nccl(231.52, 8 * GIB, 60.168, 8),
    "nccl/nvbandwidth.log": (
        "nvbandwidth",
        156.53,
        {
            "host_to_device_memcpy_ce": 269.33,
            "device_to_host_memcpy_ce": 295.15,
            "host_to_all_bidirectional_memcpy_sm": 247.56,
            "host_device_latency_sm": None,
        },
    ),
}
JOB_ERRORS = {"nccl/nccl-warn_connection-refused.excerpt.log", "nccl/pytorch_ncclSystemError.excerpt.log"}


def read(reader, data):
    return measure(Suite(name="x", reader=reader), Result(0, data))


def edited(corpus, name, old, new):
    data = (corpus / name).read_bytes()
    assert old in data
    return read(EXPECTED[name][0], data.replace(old, new))


def test_every_diagnostic_and_benchmark_is_covered(corpus):
    paths = [*corpus.glob("dcgm/*"), *corpus.glob("nccl/*"), *corpus.glob("infiniband/ib_*_bw*")]
    names = {str(path.relative_to(corpus)) for path in paths if path.suffix != ".prom"}
    assert names - JOB_ERRORS == set(EXPECTED)


@pytest.mark.parametrize("name", EXPECTED)
def test_file_is_read_to_its_own_figures(corpus, name):
    reader, value, parts = EXPECTED[name]
    data = (corpus / name).read_bytes()
    found = read(reader, data)
    assert (found.value, {key: found.parts.get(key) for key in parts}) == (pytest.approx(value), parts)
    assert (found.fault is not None) == ("fail" in name)
    as_saved = b"\xef\xbb\xbf" + data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    assert read(reader, as_saved) == found


def test_dcgm_says_what_it_found(corpus):
    def said(name):
        found = read(EXPECTED[f"dcgm/dcgmi-{name}"][0], (corpus / f"dcgm/dcgmi-{name}").read_bytes())
        return found.fault or found.notes or len(found.parts)

    assert "CUDA Main Library: Cannot open library" in said("diag_fail_structure-broken-on-purpose.json")
    assert said("diag-r3_pass-skip.json") == ("skipped EUD Test on GPU 0",)
    assert said("health.json") == ("Overall Health: Healthy",)
    assert said("discovery.txt") == (
        "GPU 0: Tesla T4 00000001:00:00.0 GPU-934a71d6-e50c-86a3-f752-3743a8c1bbb2",
    )
    assert said("nvlink-errors_h800.excerpt.json") == 32


@pytest.mark.parametrize(
    ("name", "old", "new", "fault"),
    [
        ("nccl/hpl_2.3.log", b"PASSED", b"FAILED", "the residual check failed, at 4.12139792e-03"),
        ("nccl/hpl_2.3.log", b"4.12139792e-03", b"-nan", "the residual check failed, at -nan"),
        ("nccl/hpl_intel.log", b"0 tests skipped", b"1 tests skipped", "it skipped problems"),
        ("nccl/hpcg_report.txt", b"Information::Result=PASSED", b"Information::Result=FAILED", "invalid"),
        (f"{TESTS}allreduce_a100_x8.log", b": 0 OK", b": 2 FAILED", "wrong results"),
        (f"{TESTS}mpirun-tagged.excerpt.log", b"279.64      0", b"279.64    512", "wrong results"),
        ("nccl/gpu-burn.log", b"GPU 5: OK", b"GPU 5: FAULTY", "GPU 5 gave wrong results"),
        ("dcgm/dcgmi-diag-r1.json", b'"Pass"', b'"Skip"', "ran no test of Deployment"),
        ("dcgm/dcgmi-health.json", b"Healthy", b"Warning", "health is Warning"),
        ("dcgm/dcgmi-nvlink-errors_h800.excerpt.json", b'"0"', b'"7"', "Link 0 CRC Data Error is 7"),
    ],
)
def test_a_wrong_result_is_no_pass(corpus, name, old, new, fault):
    assert fault in edited(corpus, name, old, new).fault


@pytest.mark.parametrize("name", sorted(JOB_ERRORS))
def test_an_nccl_error_is_no_result(corpus, name):
    assert "no whole result" in read("nccl", (corpus / name).read_bytes()).fault


# dmon prints samples and no end, so only its exit status can show that it was cut short.
@given(name=st.sampled_from([name for name in EXPECTED if "dmon" not in name]), share=st.floats(0, 1))
def test_output_cut_short_never_passes_with_another_value(corpus, name, share):
    data, reader = (corpus / name).read_bytes(), EXPECTED[name][0]
    cut = read(reader, data[: int(share * len(data))])
    assert cut.fault or cut.value == read(reader, data).value


@given(name=st.sampled_from(list(EXPECTED)), share=st.floats(0, 1), lost=st.integers(0, 80), junk=st.binary())
def test_damaged_output_raises_nothing_and_gives_no_negative_figure(corpus, name, share, lost, junk):
    data = (corpus / name).read_bytes()
    at = int(share * len(data))
    assert (read(EXPECTED[name][0], data[:at] + junk + data[at + lost :]).value or 0) >= 0
