import ast
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pynvml
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuctl.probe.protocol import MAGIC
from gpuctl.transport.bundle import loader_argv, payload, probe_argv, probe_payload, sources
from gpuctl.transport.pruning import pruned

WHOLE = Path(pynvml.__file__).read_text()
REPORTER = {"reporter": "import sys\ndef main(): print(sys.version_info[:2], sys.argv[1], sys.stdin.read())"}


def run(argv, stdin, path):
    return subprocess.run(argv, input=stdin, capture_output=True, env={"PATH": str(path)}, timeout=60)


def statements(source):
    return {ast.dump(statement) for statement in ast.parse(source).body}


@pytest.mark.parametrize("shell", ["sh", "bash", "dash", "zsh", "tcsh", "fish"])
def test_the_command_survives_a_login_shell(shell, tmp_path):
    program = shutil.which(shell) or pytest.skip(f"{shell} is not installed")
    (tmp_path / "python3").symlink_to(os.path.realpath(sys.executable))
    quiet = {"zsh": ["-f"], "tcsh": ["-f"], "fish": ["--no-config"]}.get(shell, [])
    result = run([program, *quiet, "-c", shlex.join(probe_argv())], probe_payload(), tmp_path)
    assert (result.returncode, result.stdout.decode().strip()) == (0, MAGIC)


def test_the_command_holds_nothing_that_a_shell_reads_inside_quotes():
    assert not re.search(r"[\n\\!']", "".join(probe_argv()))


def test_another_entry_runs_under_the_first_usable_python_with_the_rest_of_stdin(python36, tmp_path):
    (tmp_path / "python3").symlink_to(shutil.which("false"))
    (tmp_path / "python3.6").symlink_to(python36)
    result = run(loader_argv("gpuctl-other"), payload(REPORTER, "reporter") + b"rest", tmp_path)
    assert result.stdout == b"(3, 6) gpuctl-other rest\n"


@pytest.mark.skipif(os.path.exists("/usr/libexec/platform-python"), reason="this machine always has a Python")
def test_without_a_python_it_exits_127(tmp_path):
    result = run(probe_argv(), b"", tmp_path)
    assert (result.returncode, result.stderr) == (127, b"no Python 3.6 or later\n")


def test_the_bundle_holds_what_the_probe_imports_when_it_runs_and_no_more():
    names = set(sources("gpuctl.probe.main"))
    assert {name for name in names if not name.startswith("gpuctl.probe")} == {"gpuctl", "pynvml"}
    assert {"gpuctl.probe.nvml", "gpuctl.probe.nvml.links"} < names
    assert "gpuctl.probe.wire" not in names


def test_a_bundle_that_does_not_use_pynvml_has_none():
    assert set(sources("gpuctl.probe.rates")) == {"gpuctl", "gpuctl.probe", "gpuctl.probe.rates"}


def test_pruned_pynvml_is_whole_statements_of_the_original_under_its_notice():
    part = sources("gpuctl.probe.main")["pynvml"]
    assert part.startswith(WHOLE[: WHOLE.index("THE POSSIBILITY OF SUCH DAMAGE")])
    assert statements(part) < statements(WHOLE)
    assert len(part) < len(WHOLE) / 8


@given(st.sampled_from([name for name in dir(pynvml) if name.startswith(("nvmlDevice", "c_nvml"))]))
def test_whatever_is_asked_for_comes_with_the_names_that_it_uses(name):
    part, scope = pruned(WHOLE, [name]), {}
    exec(part, scope)
    used = {node.id for node in ast.walk(ast.parse(part)) if isinstance(node, ast.Name)} | {name}
    generated = {each for each in used if each.startswith("NVMLError_")}
    assert used & set(dir(pynvml)) - generated <= set(scope) | {"__name__"}
