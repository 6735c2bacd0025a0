"""Programs that move data: perftest's `ib_write_bw`, fio and nvbandwidth. The slowest path is the value."""

import re

from msgspec import Struct

from gpuctl.model.burnin.results import Measurement
from gpuctl.sources.burnin.figures import NO_RESULT, NUMBER, document

_DEVICE = re.compile(r"\bDevice\s*: *(\S+)")
_HEADING = re.compile(r"BW average\[(MB|MiB|Gb)/sec\]")
_ROW = re.compile(rf"\s*([0-9]{{1,12}})\s+[0-9]+\s+{NUMBER}\s+({NUMBER})\s+{NUMBER}\s*")
# perftest's MB has always been 2**20 bytes; later versions say so.
_GIGABITS = {"MB": 8 * 2**20 / 1e9, "MiB": 8 * 2**20 / 1e9, "Gb": 1.0}


def read_perftest(text: str) -> Measurement:
    """Each device's average at the largest size. A table counts once the rule under it is printed."""
    device, scale = None, None
    rows: dict[int, float] = {}
    parts: dict[str, float] = {}
    for line in text.splitlines():
        if found := _DEVICE.search(line):
            device = found[1]
        elif found := _HEADING.search(line):
            scale = _GIGABITS[found[1]]
        elif scale and (found := _ROW.fullmatch(line)):
            rows[int(found[1])] = float(found[2]) * scale
        elif rows and device and line.startswith("---"):
            parts[device], rows = rows[max(rows)], {}
    if rows or not parts or parts.keys() != set(_DEVICE.findall(text)):
        return NO_RESULT
    return _slowest(parts, "Gb/s")


class _Direction(Struct):
    io_bytes: int = 0
    bw_bytes: int = 0


class _FioJob(Struct):
    jobname: str
    error: int
    read: _Direction
    write: _Direction


class _Fio(Struct):
    jobs: list[_FioJob]


def read_fio(text: str) -> Measurement:
    """`--output-format=json`. Its jobs add up."""
    if (report := document(text, _Fio)) is None:
        return NO_RESULT
    if bad := next((job for job in report.jobs if job.error), None):
        return Measurement(fault=f"fio's job {bad.jobname} ended with error {bad.error}")
    ways = {"read": [job.read for job in report.jobs], "write": [job.write for job in report.jobs]}
    parts = {
        name: sum(one.bw_bytes for one in way) / 1e6
        for name, way in ways.items()
        if any(one.io_bytes for one in way)
    }
    return _slowest(parts, "MB/s") if parts else Measurement(fault="fio read and wrote nothing")


def read_nvbandwidth(text: str) -> Measurement:
    """For each test, the lowest figure of its matrix. Tests of latency are left out."""
    parts: dict[str, float] = {}
    for section in re.split(r"^Running ", text, flags=re.MULTILINE)[1:]:
        name, _, rest = section.partition(".\n")
        matrices, total, _ = rest.partition("\nSUM ")
        if not total:
            return NO_RESULT
        rows = [line.split() for line in matrices.splitlines() if re.match(r" *[0-9]+ ", line)]
        cells = [float(cell) for row in rows for cell in row[1:] if re.fullmatch(r"[0-9]{1,9}\.[0-9]+", cell)]
        if "(GB/s)" in matrices and cells:
            parts[name] = min(cells)
    return _slowest(parts, "GB/s") if parts and "\nNOTE: " in text else NO_RESULT


def _slowest(parts: dict[str, float], unit: str) -> Measurement:
    value, name = min((value, name) for name, value in parts.items())
    return Measurement(value, unit, parts, (f"slowest: {name}",) if len(parts) > 1 else ())
