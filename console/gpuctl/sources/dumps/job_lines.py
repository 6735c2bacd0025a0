"""The lines of a file that may be a job's errors, kept for the reader of job logs."""

import re

from msgspec.structs import replace

from gpuctl.model.joblog import LogReport
from gpuctl.sources.joblog.reader import read_job_log
from gpuctl.sources.joblog.shapes import SHAPES

MAX_LINES = 30_000
WORDS = (
    *(needle for shape in SHAPES for needle in shape.needles),
    "Root Cause", "host      :", "rank      :", "exitcode  :",
)  # fmt: skip

_ANY = re.compile("|".join(map(re.escape, WORDS)))


def is_notable(line: str) -> bool:
    return _ANY.search(line) is not None


class JobLines:
    def __init__(self) -> None:
        self._hosts: list[str] = []
        self._lines: list[str] = []

    @property
    def full(self) -> bool:
        return len(self._lines) >= MAX_LINES

    def add(self, hosts: str, line: str) -> None:
        if not self.full and is_notable(line):
            self._hosts.append(hosts)
            self._lines.append(line[:1000])

    def report(self) -> LogReport | None:
        """Its line numbers are not the file's."""
        report = read_job_log("\n".join(self._lines))
        first = report.first
        if first and first.basis == "own_error" and not first.origin.host:
            host = self._hosts[first.line - 1]
            if re.fullmatch(r"[\w.-]+", host):
                report = replace(report, first=replace(first, origin=replace(first.origin, host=host)))
        return report if report.errors else None
