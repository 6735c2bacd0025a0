from types import SimpleNamespace

import pytest

from gpuctl.tui import header, workspace
from tests.fleet import NOW


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """The screens' clock, stopped at the time of the test snapshots."""
    clock = SimpleNamespace(now=NOW)
    for module in (header, workspace):
        monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: clock.now))
    return clock
