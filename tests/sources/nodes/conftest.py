import pytest

from gpuctl.config.settings import Settings
from gpuctl.sources.nodes import watch
from gpuctl.sources.nodes.fleet import ProbeFleet
from tests.sources.nodes.script import Sink


@pytest.fixture
def sink():
    return Sink()


@pytest.fixture
async def make_fleet(sink, monkeypatch):
    monkeypatch.setattr(watch, "retry_delay", lambda error, failures: 0.05)
    fleets = []

    def make(dialer, **settings):
        fleets.append(ProbeFleet(dialer, sink, Settings(**{"interval": 0.2, **settings}), lambda: 0.1))
        return fleets[-1]

    yield make
    for fleet in fleets:
        await fleet.close()
