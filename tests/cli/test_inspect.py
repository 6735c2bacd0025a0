import json
import subprocess
import sys

import pytest

from gpuctl.cli.main import main
from tests.sources.dumps.pastes import DMESG, QUERY


def test_a_dash_reads_a_pipe_and_json_is_a_snapshot():
    argv = [sys.executable, "-m", "gpuctl", "inspect", "-", "-o", "json"]
    done = subprocess.run(argv, input=DMESG, capture_output=True, text=True, check=True, timeout=60)
    document = json.loads(done.stdout)
    assert (document["schema"], document["findings"][0]["xids"]) == (1, [79])


@pytest.mark.parametrize(
    "content", [b"", b"Dear Ada,\nall is well.\n", bytes(range(256)), b'{\n "a": 1\n}\n']
)
def test_an_unknown_file_is_named_and_never_healthy(tmp_path, capsys, content):
    (odd := tmp_path / "odd").write_bytes(content)
    assert main(["inspect", str(odd)]) == 2
    out, err = capsys.readouterr()
    assert out.startswith("UNKNOWN")
    assert f"{odd}: unknown" in out
    assert err.count("\n") == 1

    (known := tmp_path / "known").write_text(QUERY)
    assert main(["inspect", str(odd), str(known)]) == 0
    assert "1 file not understood" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["absent", "."])
def test_a_file_that_cannot_be_opened_is_one_line(tmp_path, capsys, name):
    assert main(["inspect", str(tmp_path / name)]) == 2
    assert capsys.readouterr().err.startswith(f"gpuctl: cannot read {tmp_path / name}: ")
