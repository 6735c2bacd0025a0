"""Sends Python source to a node and starts it from memory, so that nothing is written there."""

import re
import sys
import zlib
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from gpuctl.probe.protocol import PROCESS_NAME
from gpuctl.transport.pruning import pruned

PYTHONS = (
    "python3",
    "/usr/libexec/platform-python",
    *(f"python3.{minor}" for minor in range(14, 5, -1)),
    "python",
)

# These pass through the user's login shell. They hold no newline, backslash, `!` or single quote,
# which csh and fish would read even inside quotes. The alarm ends a loader whose link is cut.
_LOADER = (
    "import signal,sys,zlib;signal.alarm(30);r=sys.stdin.buffer;"
    "b=zlib.decompress(r.read(int(r.readline())));signal.alarm(0);exec(b)"
)
_FINDER = (
    f"for p in {' '.join(PYTHONS)}; do "
    '"$p" -IBSc "import _ctypes,sys,zlib;sys.exit(sys.version_info<(3,6))" </dev/null >/dev/null 2>&1 '
    '&& exec "$p" -IBc "$1" "$0"; done; echo "no Python 3.6 or later" >&2; exit 127'
)

# Unindented imports only, which leaves out those under TYPE_CHECKING.
_IMPORT = re.compile(r"^from (gpuctl\.[\w.]+) import ", re.MULTILINE)
_PYNVML_NAME = re.compile(r"\bpynvml\.(\w+)")
_PACKAGE_ROOT = Path(__file__).parents[2]


def loader_argv(name: str) -> list[str]:
    """Finds a Python and has it run the payload on its stdin. Exits 127 if there is none."""
    return ["/bin/sh", "-c", _FINDER, name, _LOADER]


def probe_argv() -> list[str]:
    return loader_argv(PROCESS_NAME)


def local_probe_argv() -> list[str]:
    """Runs the payload under this interpreter, which has psutil."""
    return [sys.executable, "-IBc", _LOADER, PROCESS_NAME]


@cache
def probe_payload() -> bytes:
    entry = "gpuctl.probe.main"
    return payload(sources(entry), entry)


def payload(modules: dict[str, str], entry: str) -> bytes:
    """A line with the length, then a compressed program that calls `main()` of the entry module."""
    program = f"{_source('gpuctl.probe.importer')}\nrun({modules!r}, {entry!r})\n"
    packed = zlib.compress(program.encode())
    return b"%d\n%b" % (len(packed), packed)


def sources(entry: str) -> dict[str, str]:
    """The text of a module and of all that it imports, each by `from gpuctl.MODULE import NAME`."""
    modules: dict[str, str] = {}
    wanted = [entry]
    while wanted:
        name = wanted.pop()
        if name and name not in modules:
            modules[name] = _source(name)
            wanted += [name.rpartition(".")[0], *_IMPORT.findall(modules[name])]
    if used := _PYNVML_NAME.findall("".join(modules.values())):
        spec = find_spec("pynvml")
        assert spec is not None
        modules["pynvml"] = pruned(Path(str(spec.origin)).read_text("utf-8"), used)
    return modules


def _source(module: str) -> str:
    path = _PACKAGE_ROOT.joinpath(*module.split("."))
    return (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text("utf-8")
