"""From a finished run to a measurement. Only a whole, right result from a program that ended well passes."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from gpuctl.model.burnin.results import Measurement
from gpuctl.model.burnin.suite import Reader, Suite
from gpuctl.model.text import one_line
from gpuctl.sources.burnin import dcgm, solvers, transfers
from gpuctl.sources.burnin.figures import CUT_SHORT, NO_RESULT, NUMBER
from gpuctl.sources.burnin.gpu_burn import read_gpu_burn
from gpuctl.sources.burnin.nccl import read_nccl
from gpuctl.transport.host import Result

MAX_FAULT = 300
TIMED_OUT = 124

READERS: dict[Reader, Callable[[str], Measurement]] = {
    "dcgm-diag": dcgm.read_diag,
    "dcgm-discovery": dcgm.read_discovery,
    "dcgm-dmon": dcgm.read_dmon,
    "dcgm-health": dcgm.read_health,
    "dcgm-nvlink": dcgm.read_nvlink,
    "fio": transfers.read_fio,
    "gpu-burn": read_gpu_burn,
    "hpcg": solvers.read_hpcg,
    "hpl": solvers.read_hpl,
    "hpl-mxp": solvers.read_hpl_mxp,
    "nccl": read_nccl,
    "nvbandwidth": transfers.read_nvbandwidth,
    "perftest": transfers.read_perftest,
    "status": lambda _: Measurement(),
}

# The suite's shell is named gpuctl. The others are what starts that shell, and the dynamic linker.
_MISSING = re.compile(
    r"^gpuctl: (?:line )?[0-9]+: (?:exec: )?(.+): (?:command )?not found$"
    r"|^gpuctl: line [0-9]+: (/.+): No such file or directory$"
    r"|^(?:timeout: failed to run command|env:) .(.+).: No such file or directory$"
    r"|error while loading shared libraries: ([^:\n]+): cannot open",
    re.MULTILINE,
)
_LAUNCHER = re.compile(r"(srun|slurmstepd\S*): ")


def measure(suite: Suite, result: Result) -> Measurement:
    out, err = _text(result.stdout), _text(result.stderr)
    if absent := _MISSING.search(err):
        return Measurement(fault=_short(f"{absent[absent.lastindex or 0]} is not installed"), missing=True)
    if result.status == TIMED_OUT:
        return Measurement(fault=f"it did not end within its time limit of {suite.time_limit:g} s")
    read = _matched(suite, out) if suite.reader == "regex" else READERS[suite.reader](out)
    fault = read.fault
    if result.status and fault in (None, CUT_SHORT):
        fault = f"it ended with status {result.status}{_last_words(err, out)}"
    elif fault == CUT_SHORT:
        fault += _last_words(err)
    fault = fault or _unmet(suite, f"{out}\n{err}") or ("it measured 0" if read.value == 0 else None)
    return replace(read, unit=suite.unit or read.unit, fault=fault and _short(fault))


def _matched(suite: Suite, text: str) -> Measurement:
    """Where the pattern matches several times, as once for each GPU, the lowest counts."""
    found = [word.strip() for word in re.findall(suite.pattern, text, re.MULTILINE)]
    if odd := [word for word in found if not re.fullmatch(NUMBER, word)]:
        return Measurement(fault=f"its pattern matched {odd[0]!r}, which is not a number")
    return Measurement(min(map(float, found))) if found else NO_RESULT


def _unmet(suite: Suite, text: str) -> str | None:
    if suite.must_not and (found := re.search(suite.must_not, text, re.MULTILINE)):
        return f"its output has {found[0]!r}"
    return None if re.search(suite.must, text, re.MULTILINE) else f"its output lacks {suite.must!r}"


def _last_words(*texts: str) -> str:
    """The program's own, if it has any."""
    lines = [line.strip() for text in reversed(texts) for line in text.splitlines() if line.strip()]
    last = [line for line in lines if not _LAUNCHER.match(line)][-1:] or lines[:1]
    return f": {last[0]}" if last else ""


def _text(output: bytes) -> str:
    return output.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")


def _short(fault: str) -> str:
    return one_line(fault if len(fault) <= MAX_FAULT else fault[: MAX_FAULT - 1] + "…")
