import socket

import pytest

from gpuctl.cli.main import main
from gpuctl.config.file import load_settings

HERE = socket.gethostname().partition(".")[0]
ALONE = "--local --scheduler none --interval 0.1"


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUCTL_SYSROOT", str(tmp_path))


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("why gpu[1-2]", 2, "one node or job"),
        (f"why x{HERE} {ALONE}", 2, f"nearest known one is {HERE}"),
        (f"why job/{HERE} {ALONE}", 1, "jobs come from a scheduler"),
        (f"silence xid --until 2 {ALONE}", 2, "has no unit"),
        (f"silence job/7 --until 2h {ALONE}", 2, "no open finding"),
        (f"ack xid --read-only {ALONE}", 4, "read-only"),
    ],
)
def test_what_cannot_be_done_is_one_line(words, status, said, capsys):
    assert main(words.split()) == status
    out, err = capsys.readouterr()
    assert (out, said in err.splitlines()[-1]) == ("", True)


def test_thresholds_add_up_over_the_layers_and_a_misspelt_one_is_refused(tmp_path, capsys):
    config = tmp_path / "config.toml"
    config.write_text('cluster = "a"\n[thresholds]\nfull_pct = 90\n[clusters.a.thresholds]\nreopen = "1h"\n')
    assert load_settings({}, config).thresholds == {"full_pct": 90, "reopen": "1h"}
    assert main(["why", "4211", "--config", str(config), *ALONE.split()]) == 2
    assert "nearest known one is reopen_s" in capsys.readouterr().err
