import json

import pytest

from gpuctl.cli import check
from gpuctl.cli.main import main
from gpuctl.model.kernel import KernelLog
from gpuctl.model.port import Rises
from tests import fleet


@pytest.fixture
def checked(monkeypatch, capsys):
    def checked(*words, **report):
        async def read_once(settings, output):
            return fleet.snapshot(fleet.node(report=fleet.report(**report)))

        monkeypatch.setattr(check, "read_once", read_once)
        return main(["check", *words]), capsys.readouterr().out

    return checked


def test_what_was_not_checked_is_said_and_changes_no_status(checked):
    wrapped = KernelLog("kmsg", truncated=True)
    gaps = [
        "error rates and flaps over a minute or more",
        "Xids that the kernel log of gpu-a01 no longer holds",
    ]
    status, out = checked(kernel=wrapped)
    assert (status, out.splitlines()[1:]) == (0, [f"not checked: {'; '.join(gaps)}"])
    assert json.loads(checked("-o", "json", kernel=wrapped)[1])["not_checked"] == gaps


def test_a_node_that_was_checked_in_full_is_one_line(checked):
    watched = (fleet.port(rises=Rises(3600)),)
    assert checked(ports=watched) == (0, "OK: no fault seen, 1 of 1 node checked\n")
