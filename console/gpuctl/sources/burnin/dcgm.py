"""What `dcgmi` prints: `diag -j`, `health -c -j`, `nvlink -e -j`, `discovery -l` and `dmon`."""

import re
from collections.abc import Iterator

from msgspec import Struct, field

from gpuctl.model.burnin.results import Measurement
from gpuctl.model.text import counted
from gpuctl.sources.burnin.figures import NO_RESULT, NUMBER, document


class _Warning(Struct):
    warning: str = ""


class _Result(Struct):
    status: str = ""
    warnings: str | list[_Warning | str] = ""
    gpu_ids: str | int | None = None
    gpu_id: str | int | None = None
    entity_id: int | None = None
    entity_group: str = "GPU"

    def described(self, test: str) -> str:
        ids = [one for one in (self.gpu_ids, self.gpu_id, self.entity_id) if one is not None]
        warnings = [self.warnings] if isinstance(self.warnings, str) else self.warnings
        said = "; ".join(one if isinstance(one, str) else one.warning for one in warnings)
        return test + (f" on {self.entity_group} {ids[0]}" if ids else "") + (f": {said}" if said else "")


class _Test(Struct):
    name: str
    results: list[_Result] = []
    test_summary: _Result | None = None


class _Category(Struct):
    category: str
    tests: list[_Test] = []


class _Diagnostic(Struct):
    test_categories: list[_Category] = []
    runtime_error: str | None = None


class _Diag(Struct):
    before_4: _Diagnostic | list[_Category] | None = field(default=None, name="DCGM GPU Diagnostic")
    since_4: _Diagnostic | None = field(default=None, name="DCGM Diagnostic")


def read_diag(text: str) -> Measurement:
    """One skipped test is usual. A whole category of them means that what was asked for did not run."""
    report = document(text, _Diag)
    found = (report.since_4 or report.before_4) if report else None
    if found is None:
        return NO_RESULT
    diagnostic = _Diagnostic(found) if isinstance(found, list) else found
    if diagnostic.runtime_error:
        return Measurement(fault=f"the diagnostic did not run: {diagnostic.runtime_error}")
    parts = {"passed": 0.0, "skipped": 0.0, "failed": 0.0}
    faults, skips, idle = [], [], []
    for category in diagnostic.test_categories:
        passed = parts["passed"]
        for test in category.tests:
            results = [*test.results, *filter(None, [test.test_summary])]
            bad = [one.described(test.name) for one in results if one.status not in _NOT_BAD]
            ran = any(one.status == "Pass" for one in results)
            parts["failed" if bad else "passed" if ran else "skipped"] += 1
            faults += bad[:1]
            skips += [f"skipped {one.described(test.name)}" for one in test.results if one.status in _SKIPS]
        if parts["passed"] == passed:
            idle.append(category.category)
    fault = None
    if faults:
        fault = f"{counted(len(faults), 'test')} failed: {faults[0]}"
    elif idle or not parts["passed"]:
        fault = f"the diagnostic ran no test{' of ' * bool(idle)}{', '.join(idle)}"
    return Measurement(parts=parts, notes=(*faults, *skips), fault=fault)


_SKIPS = ("Skip", "Not Run")
_NOT_BAD = ("Pass", *_SKIPS)


class _Row(Struct):
    value: str | None = None
    children: dict[str, "_Row"] = {}
    overflow: list[str] = []


class _Tree(Struct):
    body: dict[str, _Row]


def _leaves(rows: dict[str, _Row], path: str = "") -> Iterator[tuple[str, str]]:
    for name, row in rows.items():
        if row.value is not None:
            yield f"{path}{name}", " ".join([row.value, *row.overflow])
        yield from _leaves(row.children, f"{path}{name} ")


def read_health(text: str) -> Measurement:
    tree = document(text, _Tree)
    leaves = dict(_leaves(tree.body)) if tree else {}
    if (health := leaves.get("Overall Health")) is None:
        return NO_RESULT
    notes = tuple(f"{name}: {value}" for name, value in leaves.items())
    return Measurement(notes=notes, fault=None if health == "Healthy" else f"DCGM's health is {health}")


def read_nvlink(text: str) -> Measurement:
    tree = document(text, _Tree)
    leaves = dict(_leaves(tree.body)) if tree else {}
    if not (counts := {name: float(value) for name, value in leaves.items() if re.fullmatch(NUMBER, value)}):
        return NO_RESULT
    risen = [f"{name} is {count:,.0f}" for name, count in counts.items() if count]
    return Measurement(parts=counts, fault="; ".join(risen[:3]) or None)


_FOUND = re.compile(r"^([0-9]{1,4}) (GPU|NvSwitch)(?:e?s)? found", re.MULTILINE)
_DEVICE = re.compile(
    r"^\| ([0-9]+) +\| Name: ([^|]+)\|\n\| +\| PCI Bus ID: (\S+) +\|\n\| +\| Device UUID: (\S+)", re.MULTILINE
)


def read_discovery(text: str) -> Measurement:
    """The value is the number of GPUs."""
    counts = {kind: float(count) for count, kind in _FOUND.findall(text)}
    gpus = [f"GPU {index}: {name.strip()} {pci} {uuid}" for index, name, pci, uuid in _DEVICE.findall(text)]
    if counts.get("GPU") != len(gpus):
        return NO_RESULT
    return Measurement(len(gpus), "GPUs", counts, tuple(gpus), None if gpus else "DCGM finds no GPU")


def read_dmon(text: str) -> Measurement:
    """Each field's peak. The value is that of the first field, on the GPU where it is lowest."""
    names: list[str] = []
    peaks: dict[str, dict[str, float]] = {}
    for words in map(str.split, text.splitlines()):
        if words[:1] == ["#Entity"] or words[:2] == ["#", "Entity"]:
            names = words[1 + (words[0] == "#") :]
        elif names and len(words) == len(names) + 2 and words[1].isdecimal():
            own = peaks.setdefault(" ".join(words[:2]), {})
            for name, word in zip(names, words[2:], strict=True):
                if re.fullmatch(NUMBER, word):
                    own[name] = max(own.get(name, 0), float(word))
    if not peaks or not names or any(names[0] not in own for own in peaks.values()):
        return NO_RESULT
    parts = {f"{entity} {name}": peak for entity, own in peaks.items() for name, peak in own.items()}
    return Measurement(min(own[names[0]] for own in peaks.values()), names[0], parts)
