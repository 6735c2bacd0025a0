import pytest

from gpuctl.model.kernel import KernelLog
from gpuctl.model.report import NvmlState
from gpuctl.model.snapshot import Source
from gpuctl.views.verdict import judge
from tests import fleet

DRAINED = fleet.scheduled(state="drained", flags=frozenset({"drain"}))
OFF = fleet.scheduled(state="powered_down", flags=frozenset({"powered_down"}))
WARNING = fleet.finding(severity="warning")


@pytest.mark.parametrize(
    ("node", "fields", "status"),
    [
        (fleet.node(), {}, "ok"),
        (fleet.node(), {"findings": (fleet.finding(), WARNING)}, "critical"),
        (fleet.node(reach="stale"), {"findings": (WARNING,)}, "warning"),
        (fleet.node(), {"findings": (fleet.finding(severity="info"),)}, "ok"),
        (fleet.node(scheduled=DRAINED), {"findings": (fleet.finding(),)}, "ok"),
        (fleet.node(scheduled=OFF, reach="unprobed"), {}, "ok"),
        (fleet.node(), {"findings": (fleet.finding(severity="warning", blind=True),)}, "unknown"),
        (fleet.node(reach="unprobed"), {}, "unknown"),
        (fleet.node(report=fleet.report(kernel=KernelLog(error="denied"))), {}, "unknown"),
        (fleet.node(report=fleet.report(nvml=NvmlState("paused"))), {}, "unknown"),
        (fleet.node(), {"sources": (Source("slurm", "failed", "no controller"),)}, "unknown"),
    ],
)
def test_what_cannot_be_seen_is_never_ok(node, fields, status):
    assert judge(fleet.snapshot(node, **fields)).status == status
