"""What the console sends to a probe."""

from collections.abc import Callable
from functools import cached_property

import msgspec

from gpuctl.config.settings import Settings
from gpuctl.model.readings import TABLES
from gpuctl.probe.wire import Beat, Start
from gpuctl.transport.bundle import local_probe_argv, probe_argv, probe_payload
from gpuctl.transport.host import Host
from gpuctl.transport.local import LocalHost

_READINGS = {
    table.kind: [(name, reading.step) for name, reading in table.readings.items()] for table in TABLES
}


class Orders:
    def __init__(self, settings: Settings, next_beat_in: Callable[[], float]) -> None:
        self._settings = settings
        self._next_beat_in = next_beat_in

    def argv(self, host: Host) -> list[str]:
        return local_probe_argv() if isinstance(host, LocalHost) else probe_argv()

    def opening(self) -> bytes:
        """The probe itself, and what it is to read."""
        payload = self._payload
        start = Start(
            interval=self._settings.interval,
            next_beat_in=self._next_beat_in(),
            readings=_READINGS,
            sudo_dmesg=self._settings.sudo_dmesg,
        )
        return payload + msgspec.json.encode(start) + b"\n"

    def heartbeat(self) -> bytes:
        return msgspec.json.encode(Beat(next_beat_in=self._next_beat_in())) + b"\n"

    @cached_property
    def _payload(self) -> bytes:
        return probe_payload()
