"""The first code to run on a node. The bundler appends a call to `run`."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


class Importer:
    """Imports modules from their text, ahead of any that the node has under the same names."""

    def __init__(self, modules: "dict[str, str]") -> None:
        self._modules = modules

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name not in self._modules:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        exec(compile(self._modules[name], f"<{name}>", "exec"), module.__dict__)


def run(modules: "dict[str, str]", entry: str) -> None:
    sys.meta_path.insert(0, Importer(modules))
    importlib.import_module(entry).main()
