from types import SimpleNamespace

import pytest

from gpuctl.tui import commands, header, workspace
from tests.fleet import NOW
from tests.tui.scripted import Script


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """The screens' clock, stopped at the time of the test snapshots."""
    clock = SimpleNamespace(now=NOW)
    for module in (header, workspace):
        monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: clock.now))
    return clock


@pytest.fixture
def script(monkeypatch):
    """The menu offers only the scripted action."""
    script = Script()
    monkeypatch.setattr(commands, "offers", script.offers)
    return script
