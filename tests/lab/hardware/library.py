"""The stand-in for NVIDIA's management library, compiled from nvml/ against the real header."""

import re
import subprocess
from functools import cache
from importlib.metadata import files
from pathlib import Path

NAME = "libnvidia-ml.so.1"
SOURCES = sorted((Path(__file__).parent / "nvml").glob("*.c"))
FLAGS = ["-shared", "-fPIC", "-pthread", "-fvisibility=hidden", "-Wall", "-Werror", f"-Wl,-soname,{NAME}"]


def build_nvml(folder: Path) -> Path:
    """Compiles the library into `folder` and returns its path."""
    header = next(file for file in files("nvidia-nvml-dev") or () if file.name == "nvml.h")
    folder.mkdir(parents=True, exist_ok=True)
    include = Path(header.locate()).parent
    subprocess.run(["cc", *FLAGS, "-I", include, "-o", folder / NAME, *SOURCES], check=True)
    return folder / NAME


@cache
def call_names() -> frozenset[str]:
    """Every call of the stand-in, with and without its `_v2`."""
    definition = re.compile(r"^(?:nvmlReturn_t |[A-Z]+\()(nvml\w+)", re.MULTILINE)
    symbols = {name for source in SOURCES for name in definition.findall(source.read_text())}
    # Every way to initialise goes by the one name, `nvmlInit`.
    symbols = {symbol for symbol in symbols if not symbol.startswith("nvmlInit")} | {"nvmlInit"}
    return frozenset(symbols | {symbol.partition("_")[0] for symbol in symbols})
