"""HPL, HPL-MxP and HPCG. Each checks its own solution, and a run without that check is no pass."""

import re

from gpuctl.model.burnin.results import Measurement
from gpuctl.sources.burnin.figures import NO_RESULT, NUMBER

UNIT = "GFLOP/s"

_RESIDUAL = re.compile(r"^ *\|\|Ax-b\|\|[^=\n]*= *(\S+) \.+ (PASSED|FAILED)", re.MULTILINE)
_HPL_ROW = re.compile(rf"^ *W[RC]\w* +([0-9]{{1,12}})(?: +[0-9]+){{3}} +{NUMBER} +({NUMBER})", re.MULTILINE)
_HPL_SKIPPED = re.compile(r"^ *[1-9][0-9]* tests skipped", re.MULTILINE)
_MXP_RATE = re.compile(rf"^ *(LU )?GFLOPS = *({NUMBER}), per GPU", re.MULTILINE)
_HPCG_RATING = re.compile(rf"HPCG result is VALID with a GFLOP/s rating of[=: ]+({NUMBER})\n")
_HPCG_FAILED = re.compile(r"HPCG result is[=: ]+INVALID|Result[=: ]+FAILED")
_HPCG_KERNEL = re.compile(rf"^(SpMV|SymGS|total|final) *= *({NUMBER}) GF", re.MULTILINE)


def read_hpl(text: str) -> Measurement:
    """The best of the problems that it solved. It reads the HPL section of `hpcc` too."""
    rows, residuals = _HPL_ROW.findall(text), _RESIDUAL.findall(text)
    if fault := _failed(residuals):
        return Measurement(fault=fault)
    if _HPL_SKIPPED.search(text):
        return Measurement(fault="it skipped problems, for illegal values in its input file")
    if not rows or len(residuals) < len(rows) or "End of Tests." not in text:
        return NO_RESULT
    rate, order = max((float(rate), float(order)) for order, rate in rows)
    return Measurement(rate, UNIT, {"N": order, "residual": _worst(residuals)})


def read_hpl_mxp(text: str) -> Measurement:
    residuals, rates = _RESIDUAL.findall(text), dict(_MXP_RATE.findall(text))
    if fault := _failed(residuals):
        return Measurement(fault=fault)
    if not residuals or len(rates) < 2:
        return NO_RESULT
    return Measurement(float(rates[""]), UNIT, {"LU": float(rates["LU "]), "residual": _worst(residuals)})


def read_hpcg(text: str) -> Measurement:
    """The report, or the summary of NVIDIA's older builds, which write their verdict only to a file."""
    if _HPCG_FAILED.search(text):
        return Measurement(fault="HPCG found its own result invalid")
    if rating := _HPCG_RATING.search(text):
        return Measurement(float(rating[1]), UNIT)
    kernels = {name: float(rate) for name, rate in _HPCG_KERNEL.findall(text)}
    if "final" not in kernels or "end of application" not in text:
        return NO_RESULT
    return Measurement(
        kernels.pop("final"), UNIT, kernels, ("this build does not print whether it is valid",)
    )


def _failed(residuals: list[tuple[str, str]]) -> str | None:
    bad = (value for value, verdict in residuals if verdict == "FAILED" or not re.fullmatch(NUMBER, value))
    return next((f"the residual check failed, at {value}" for value in bad), None)


def _worst(residuals: list[tuple[str, str]]) -> float:
    return max(float(value) for value, _ in residuals)
