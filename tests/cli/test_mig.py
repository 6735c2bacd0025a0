import json

import pytest

from gpuctl.cli.main import main
from tests.actions.mig.site import sample


def run(capsys, words):
    return main(["mig", *words.split()]), *capsys.readouterr()


def test_plan_gives_each_instance_its_slices(capsys):
    status, out, _ = run(capsys, "plan --model h100-80gb --layout 3g.40gb,2g.20gb -o json")
    instances = [{"profile": "2g.20gb", "start": 0, "size": 2}, {"profile": "3g.40gb", "start": 4, "size": 4}]
    assert (status, json.loads(out)) == (0, {"instances": instances})


def test_plan_draws_a_files_layout_in_ascii(capsys, tmp_path):
    (tmp_path / "mig.yaml").write_text(sample("yaml"))
    status, out, _ = run(capsys, f"plan --model a100-80gb --file {tmp_path}/mig.yaml --name night --ascii")
    assert (status, out.isascii(), "?" in out) == (0, True, False)
    assert "..][3g.40gb .." in out


def test_the_manuals_refusal_is_what_it_prints(capsys):
    command, said = sample("console").splitlines()
    assert run(capsys, command.removeprefix("$ gpuctl mig ")) == (2, "", said + "\n")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("plan --model a30 --layout 1g.10gb", "It has 1g.6gb"),
        ("plan --model a30 --name day", "in one way"),
        ("apply gpu1", "in one way"),
        ("apply gpu1 --layout off --file x.yaml", "in one way"),
        ("apply gpu1: --layout off", "names no GPU"),
        ("apply gpu1 --file /nonexistent", "cannot read the mig-parted file"),
    ],
)
def test_bad_usage_is_one_line(capsys, words, said):
    status, out, err = run(capsys, words)
    assert (status, out, err.count("\n"), said in err) == (2, "", 1, True)


def test_rightsize_finds_the_demos_oversized_jobs_in_one_look(capsys):
    status, out, _ = run(capsys, "rightsize --demo --demo-nodes 32 --interval 0.2 -o json")
    jobs = json.loads(out)["jobs"]
    assert (status, bool(jobs)) == (0, True)
    assert all(0 < job["peak_mem_bytes"] < int(job["fits"][3:-2]) * 1e9 for job in jobs)
