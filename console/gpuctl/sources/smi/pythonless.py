"""Watches a node that has no Python, through nvidia-smi and dmesg. It sees less than the probe, and later."""

import asyncio
import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from gpuctl.config.settings import Settings
from gpuctl.model.errors import SourceError, UsageError
from gpuctl.model.inspection import NO_PYTHON
from gpuctl.model.kernel import KernelLog
from gpuctl.model.readings import HostReadings
from gpuctl.model.report import HostInfo, NodeReport, NvmlState
from gpuctl.model.text import one_line
from gpuctl.sources.kernel.saved import read_saved_line
from gpuctl.sources.kernel.trail import Trail, merged
from gpuctl.sources.smi.answer import Answer
from gpuctl.sources.smi.complaints import read_complaint
from gpuctl.sources.smi.lists import read_list
from gpuctl.sources.smi.report import Seen, seen_in
from gpuctl.sources.smi.xml_log import read_xml
from gpuctl.transport.host import Host, Result

READ_S = 30.0  # A full query holds the driver for a second or more.
HUNG_S = 600.0  # A call that hangs cannot be killed, so more must not pile up behind it.
SMI_TIMEOUT_S = 60.0
MAX_LOG_LINES = 50_000

_PULSE = ("cat", "/proc/uptime", "/proc/sys/kernel/random/boot_id")


class Pythonless:
    def __init__(
        self,
        name: str,
        settings: Settings,
        on_report: Callable[[NodeReport], None],
        on_sample: Callable[[str, Sequence[int | None]], None],
    ) -> None:
        self._name = name
        self._settings = settings
        self._on_report = on_report
        self._on_sample = on_sample
        self._booted_at = 0.0
        self._logged = KernelLog()

    async def run(self, host: Host) -> None:
        """Returns if the node has no nvidia-smi either, and else runs until the host raises."""
        if not await self._has_smi(host):
            return
        await self._pulse(host)
        seen, read_at = Seen(NodeReport("up", host=HostInfo(python=NO_PYTHON)), [], []), None
        reported, due = None, 0.0
        reading: asyncio.Task[Seen] | None = None
        try:
            while True:
                if reading is None and time.monotonic() >= due:
                    reading, began = asyncio.create_task(self._read(host)), time.monotonic()
                    await asyncio.wait([reading], timeout=self._settings.interval)
                if reading and reading.done():
                    seen, read_at, reading = reading.result(), began, None
                    due = time.monotonic() + (HUNG_S if seen.report.nvml.status == "hung" else READ_S)
                uptime, boot_id = await self._pulse(host)
                report = replace(
                    seen.report, host=replace(seen.report.host, boot_id=boot_id, python=NO_PYTHON)
                )
                if report != reported:
                    self._on_report(reported := report)
                age = None if read_at is None else round(time.monotonic() - read_at)
                self._on_sample(self._name, seen.sample(HostReadings(uptime_s=uptime, gpu_age_s=age)))
                await asyncio.sleep(self._settings.interval)
        finally:
            if reading:
                reading.cancel()
                await asyncio.gather(reading, return_exceptions=True)

    async def _has_smi(self, host: Host) -> bool:
        result = await host.run(["sh", "-c", "command -v nvidia-smi"], timeout=self._settings.timeout)
        return result.status == 0

    async def _pulse(self, host: Host) -> tuple[int, str]:
        """Shows on every beat that the node is still there."""
        result = await host.run(_PULSE, timeout=self._settings.timeout)
        try:
            uptime, _, boot_id = result.stdout.decode().split()[-3:]
            seconds = float(uptime)
            self._booted_at = self._booted_at or time.time() - seconds
            return round(seconds), one_line(boot_id[:36])
        except (ValueError, OverflowError):
            raise SourceError(
                f"{self._name} has no Python and no /proc", "Install python3 on the node"
            ) from None

    async def _read(self, host: Host) -> Seen:
        kernel = await self._kernel(host)
        seen = seen_in(await self._gpus(host))
        return seen._replace(report=replace(seen.report, kernel=kernel))

    async def _gpus(self, host: Host) -> Answer:
        try:
            result = await host.run(["nvidia-smi", "-q", "-x"], timeout=SMI_TIMEOUT_S)
            answer = read_xml(_printed(result))
            complaints = [one for line in _printed(result).splitlines() if (one := read_complaint(line))]
            # A GPU that cannot be opened may end the query, while the list goes on to the others.
            if not answer.whole or any(card.migs for card in answer.cards):
                listed = _printed(await host.run(["nvidia-smi", "-L"], timeout=SMI_TIMEOUT_S))
                await self._add_listed(host, answer, read_list(listed))
        except SourceError as error:
            return Answer(failure=NvmlState("hung", error.cause))
        except UsageError as error:
            return Answer(failure=NvmlState("error", error.cause))
        for complaint in complaints:
            answer.take(complaint)
        if not (answer.cards or answer.failure):
            answer.failure = NvmlState("error", f"nvidia-smi listed no GPU, and ended with {result.status}")
        return answer

    async def _add_listed(self, host: Host, answer: Answer, listed: Answer) -> None:
        for card in listed.cards:
            if not any(map(card.same_as, answer.cards)):
                argv = ["nvidia-smi", "-q", "-x", "-i", card.facts["uuid"]]
                answer.take(read_xml(_printed(await host.run(argv, timeout=SMI_TIMEOUT_S))))
            if any(map(card.same_as, answer.cards)):
                answer.add(card)

    async def _kernel(self, host: Host) -> KernelLog:
        result = await host.run(["dmesg"], timeout=self._settings.timeout)
        if result.status and self._settings.sudo_dmesg:
            result = await host.run(["sudo", "-n", "dmesg"], timeout=self._settings.timeout)
        if result.status:
            return KernelLog(error=one_line(_printed(result).strip()[-200:]) or "dmesg failed")
        trail, lines = Trail(), _printed(result).splitlines()
        for line in lines[-MAX_LOG_LINES:]:
            if saved := read_saved_line(line.strip()[:1200]):
                trail.add(
                    saved._replace(form="unix", stamp=str(self._booted_at + at))
                    if (at := saved.at)
                    else saved
                )
        self._logged = merged([trail.present, self._logged])  # The kernel's ring may have lost some since.
        return replace(self._logged, source="dmesg", truncated=len(lines) > MAX_LOG_LINES)


def _printed(result: Result) -> str:
    return (result.stdout + b"\n" + result.stderr).decode(errors="replace")
