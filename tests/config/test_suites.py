import subprocess

import pytest

from gpuctl.config import file
from gpuctl.config.file import load_settings
from gpuctl.config.shipped_suites import SHIPPED
from gpuctl.config.suites import suite_named
from gpuctl.model.errors import UsageError


def suite(tmp_path, text, name="mine"):
    (path := tmp_path / "config.toml").write_text(text)
    return suite_named(name, load_settings({}, path).suites)


def test_a_site_adds_a_suite_with_a_pattern(tmp_path):
    text = "[suites.mine]\ncommand = 'stream'\npattern = 'Triad: (\\S+)'\nfloor = '90'\ntime_limit = '2m'"
    found = suite(tmp_path, text, " Mine ")
    assert (found.reader, found.floor, found.time_limit) == ("regex", 90, 120)


def test_layers_add_up_key_by_key_and_a_suites_own_table_beats_all(tmp_path, monkeypatch):
    monkeypatch.setattr(file, "SYSTEM_FILE", tmp_path / "system.toml")
    file.SYSTEM_FILE.write_text("[suites.nccl]\nfloor = {h100 = 440}\ntolerance = 5\nenv = {A = 1}")
    file.user_file().parent.mkdir(parents=True)
    file.user_file().write_text(
        "[suites.all]\ncontainer = 'apptainer exec \"/my images/a.sif\"'\ntolerance = 20\nenv = {B = 'x'}\n"
        "[clusters.tokyo.suites.nccl]\nfloor = 400"
    )
    found = suite_named("nccl", load_settings({"cluster": "tokyo"}).suites)
    assert (found.floor, found.tolerance, found.env) == (400, 5, {"A": "1", "B": "x"})
    assert found.container == ("apptainer", "exec", "/my images/a.sif")
    assert found.command == SHIPPED["nccl"].command


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("suites = 3", "suites must hold tables"),
        ("[suites.'my suite']", "is not a suite's name"),
        ("[suites.mine]\nflor = 3", "unknown key flor. The nearest known one is floor"),
        ("[suites.mine]\nfloor = 3", "suites.mine has no command"),
        ("[suites.mine]\nfloor = '400 GB/s'", "floor cannot be '400 GB/s'. It takes a number above 0"),
        ("[suites.mine]\nfloor = nan", "floor cannot be 'nan'"),
        ("[suites.mine]\nreader = 'nccl2'", "It takes one of dcgm-diag"),
        ("[suites.mine]\npattern = '('", "is not a regular expression"),
        ("[suites.mine]\npattern = 'x'", "has 0 groups"),
        ("[suites.mine]\ntime_limit = 'soon'", "is not a length of time"),
        ("[suites.mine]\nenv = {'-i' = 'x'}", "is not a variable's name"),
        ("[suites.mine]\nsrun = '\"open'", "It takes words in quotes"),
        ('[suites.mine]\ncommand = "a\\u0000"', "is not text"),
        (f"[suites.mine]\ncommand = '{'x' * 20_000}'", "at most 16,384 characters"),
        ("[suites.mine]\ncommand = 'x'\nreader = 'regex'", "go together"),
        ("[suites.mine]\ncommand = 'x'\nserver = 'y'", 'Set shape = "pairs"'),
        ("[suites.mine]\ncommand = 'x'\nfloor = 1", "has a floor, and reads no figure"),
        ("[suites.mines]\ncommand = 'x'", "there is no suite 'mine'. Did you mean mines?"),
    ],
    ids=range(18),
)
def test_a_bad_suite_is_one_line_with_a_remedy(tmp_path, text, error):
    with pytest.raises(UsageError) as raised:
        suite(tmp_path, text)
    assert error in str(raised.value)
    assert raised.value.remedy


def test_every_shipped_command_is_valid_shell():
    texts = [text for one in SHIPPED.values() for text in (one.command, one.server) if text]
    assert [text for text in texts if subprocess.run(["sh", "-n", "-c", text]).returncode] == []
