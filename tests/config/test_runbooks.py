import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuctl.config.file import load_settings
from gpuctl.config.runbooks import Runbook
from gpuctl.model.errors import UsageError

SAMPLE = Path(__file__).parents[1] / "samples/config-v1.toml"


def test_a_clusters_runbooks_add_to_those_of_the_top_level():
    tokyo, oslo = (load_settings({"cluster": name}, SAMPLE).runbooks for name in ("tokyo", "oslo"))
    assert (list(tokyo), list(oslo), oslo["diag"].timeout) == (
        ["diag", "power-cycle", "ticket"],
        ["diag"],
        300,
    )
    assert [sorted(one.needs) for one in tokyo.values()] == [["gpu", "node"], ["node"], ["finding", "node"]]


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ('comand = "x"', "unknown key comand. The nearest known one is command"),
        ('summary = "x"', "has no command"),
        ('command = " "', "takes a line for sh"),
        ('command = ["a", "b"]', "takes a line for sh"),
        ('command = "x"\non = "bmc"', "takes node, login or console"),
        ('command = "x"\ntimeout = "soon"', "not a length of time"),
        ('command = "x {nod}"', "unknown placeholder {nod}. The nearest known one is node"),
        ("command = \"x '{job_name}'\"", "{job_name} inside quotes"),
        ('command = "x \'y"', "quote that is not closed"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, table, said):
    (path := tmp_path / "config.toml").write_text(f"[runbooks.diag]\n{table}\n")
    with pytest.raises(UsageError) as caught:
        load_settings({}, path)
    assert said in str(caught.value)
    assert f"{path}: runbooks.diag" in str(caught.value)


def test_braces_that_are_the_shells_or_a_programs_are_left_alone():
    command = "awk '{print $1}' ${HOME} %{http_code} {{.State}} {{print}} '/tmp/{node}.log'"
    filled = command.replace("{{print}}", "{print}").replace("{node}", "n1")
    assert Runbook(command).argv({"node": "n1"}) == ("sh", "-c", filled)


@pytest.mark.parametrize("serial", ["a b", "$(id)", "-rf", "a\n", ""])
def test_a_value_that_should_be_one_plain_word_and_is_not_is_refused(serial):
    with pytest.raises(UsageError, match="not one plain word"):
        Runbook("echo {serial}").argv({"serial": serial})


@given(st.text("ab '\"`$(){};|&*\\\n#-", max_size=20))
def test_free_text_is_one_word_whatever_it_holds(name):
    argv = Runbook("printf '<%s>' {job_name} `printf x` {job}").argv({"job_name": name, "job": "7_1"})
    assert (
        subprocess.run(argv, capture_output=True, text=True, check=True).stdout
        == f"<{name.lstrip('-')}><x><7_1>"
    )
