from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuctl.config import file
from gpuctl.config.file import load_settings, user_file
from gpuctl.config.span import parse_span
from gpuctl.model.errors import UsageError

SAMPLE = Path(__file__).parents[1] / "samples/config-v1.toml"


@pytest.fixture(autouse=True)
def system_file(tmp_path, monkeypatch):
    monkeypatch.setattr(file, "SYSTEM_FILE", tmp_path / "system.toml")
    return tmp_path / "system.toml"


def save(content):
    user_file().parent.mkdir(parents=True, exist_ok=True)
    user_file().write_bytes(content if isinstance(content, bytes) else content.encode())


def test_the_kept_sample_of_version_1_opens_whole():
    tokyo, oslo = load_settings({}, SAMPLE), load_settings({"cluster": "oslo"}, SAMPLE)
    assert (tokyo.jump, tokyo.login, tokyo.user, tokyo.nodes) == (
        "bastion.example.org",
        "login1",
        "oncall",
        "gpu-a[01-08]",
    )
    assert (tokyo.interval, tokyo.timeout, tokyo.max_nodes) == (5, 30, 16)
    assert (tokyo.read_only, tokyo.sudo_dmesg, tokyo.ascii) == (True, True, True)
    assert (tokyo.state_dir, tokyo.ssh_config) == (
        Path("/shared/oncall/gpuctl"),
        Path("/etc/gpuctl/ssh_config"),
    )
    assert tokyo.automatic_reasons == ("NHC:", "Not responding")
    assert (oslo.slurm_url, oslo.slurm_token_command) == ("https://slurm.example.org:6820", "scontrol token")
    assert (oslo.scheduler_interval, oslo.no_ssh, oslo.read_only, oslo.jump) == (60, True, False, None)


def test_a_flag_beats_the_cluster_which_beats_the_top_level(system_file):
    system_file.write_text(
        'timeout = 1\ninterval = 1\nmax_nodes = 1\nuser = "a"\n[clusters.x]\nmax_nodes = 3'
    )
    save('cluster = "x"\ninterval = 2\nmax_nodes = 2\n[clusters.x]\nuser = "b"\njump = "j"')
    settings = load_settings({"jump": "k"})
    assert (settings.timeout, settings.interval, settings.max_nodes, settings.user, settings.jump) == (
        1,
        2,
        3,
        "b",
        "k",
    )


def test_a_flag_for_one_way_to_slurm_withdraws_the_configs_other():
    save('slurm_url = "http://127.0.0.1:1"')
    assert load_settings({"login": "login1"}).slurm_url is None


def test_the_demo_reads_no_config():
    save("not toml at all")
    assert load_settings({"demo": True}).demo


def test_a_relative_path_starts_at_the_config_file():
    save('ssh_config = "ssh"')
    assert load_settings({}).ssh_config == user_file().parent / "ssh"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_reads_like_a_clean_one(encoding):
    save('# café\r\nlogin = "login1 "\r\nread_only\xa0= true\r\n'.encode(encoding))
    settings = load_settings({})
    assert (settings.login, settings.read_only) == ("login1", True)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("readonly = true", "unknown key readonly. The nearest known one is read_only"),
        (
            '[clusters.a]\nslurm-url = "x"',
            "unknown key clusters.a.slurm-url. The nearest known one is slurm_url",
        ),
        ('[cluster.a]\njump = "x"', "cluster cannot be"),
        ("yes = true", "Give --yes each time"),
        ('read_only = "maybe"', "It takes true or false"),
        ('interval = "fast"', "is not a length of time"),
        ("interval = 0", "from 0.1 to 300 seconds"),
        ("interval = nan", "from 0.1 to 300 seconds"),
        ('scheduler = "pbs"', "one of auto, "),
        ('jump = "-oProxyCommand=x"', "not a name that ssh takes"),
        ("login = login1", "line 1"),
        ("login = “login1”", "curly quotes"),
        ("version = 2", "Upgrade gpuctl"),
        ('cluster = "tokio"\n[clusters.tokyo]', "nearest known one is tokyo"),
        ("[clusters.tokyo]\nread_only = true", "Give -c with one of tokyo"),
        ('login = "a"\nslurm_url = "b"', "do not go together"),
        pytest.param("a = " + "[" * 5000, "config.toml", id="deep"),
        pytest.param("#" * (2 << 20), "larger than 1 MiB", id="huge"),
    ],
)
def test_a_wrong_config_gets_one_line_with_the_cause(content, said):
    save(content)
    with pytest.raises(UsageError) as raised:
        load_settings({})
    assert said in str(raised.value)
    assert "\n" not in str(raised.value)


@given(st.integers(0, 99), st.integers(0, 99), st.integers(0, 99))
def test_a_span_is_the_sum_of_its_parts(hours, minutes, seconds):
    assert parse_span(f"{hours}h{minutes}m {seconds}S", "x") == 3600 * hours + 60 * minutes + seconds


@pytest.mark.parametrize("text", ["", "-5", "5x", "m", "1h30", "inf", "1e9", "5m5"])
def test_a_doubtful_span_is_refused(text):
    with pytest.raises(UsageError, match="not a length of time"):
        parse_span(text, "--timeout")
