import shutil
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gpuctl.transport.ssh.words import remote_command

WORDS = st.lists(st.text("ab1 \t\n'\"\\!$`*?~=#%^&;|<>(){}[]-é", max_size=8), min_size=1, max_size=6)


def run(shell, argv, home):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    env = {"PATH": "/usr/bin:/bin", "HOME": str(home), "LANG": "C.UTF-8"}
    return subprocess.run([shell, "-c", remote_command(argv)], env=env, cwd=home, capture_output=True)


@pytest.mark.parametrize("shell", ["sh", "bash", "zsh", "tcsh"])
@settings(max_examples=40)
@given(words=WORDS)
@example(words=["=ls", "~", "a!b", "!!", "", "x\\"])
@example(words=["two\nlines!\n", "\\n\\c\\0101", "%s"])
def test_words_arrive_as_they_are(tmp_path_factory, shell, words):
    printed = run(shell, ["printf", "%s\\0", *words], tmp_path_factory.getbasetemp()).stdout
    assert printed.decode().split("\0")[:-1] == words


@pytest.mark.parametrize("shell", ["bash", "tcsh"])
def test_a_missing_command_gives_127(tmp_path, shell):
    assert run(shell, ["gpuctl-no-such-command"], tmp_path).returncode == 127
