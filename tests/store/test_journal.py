import stat
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuctl.model.errors import UsageError
from gpuctl.store.journal import Journal, JournalError
from gpuctl.store.records import VERSION, Began, Ended

SAMPLE = (Path(__file__).parents[1] / "samples/journal-v1.jsonl").read_bytes()
BEGAN = Began(VERSION, "abc", "erin", "jump", "tokyo", "Drain n1", {"name": "drain"}, ("n1",), at=1.0)


def holding(folder, **files):
    (folder / "journal").mkdir(exist_ok=True)
    for name, data in files.items():
        (folder / f"journal/{name}.jsonl").write_bytes(data)
    return Journal(folder)


def test_the_kept_sample_of_version_1_opens_whole(tmp_path):
    entry = holding(tmp_path, k3x9qa=SAMPLE).entry("k3x9qa")
    assert (entry.status, entry.damaged_lines, len(entry.records)) == ("done", 0, 5)
    assert (entry.began.user, entry.began.jobs, entry.began.action["reason"]) == ("erin", ("4211",), "Xid 79")
    assert entry.verdicts["gpu-a07"].detail == "draining"


def test_an_unfinished_action_is_running_until_its_writer_goes(tmp_path):
    writer = Journal(tmp_path).begin(BEGAN)
    assert Journal(tmp_path).entry("abc").status == "running"
    writer.close()
    assert Journal(tmp_path).entry("abc").status == "interrupted"


@given(st.integers(SAMPLE.index(b"\n"), len(SAMPLE) - 2))
def test_a_file_cut_anywhere_gives_its_whole_lines(tmp_path_factory, length):
    entry = holding(tmp_path_factory.mktemp("cut"), k3x9qa=SAMPLE[:length]).entry("k3x9qa")
    assert entry.status == "interrupted"
    assert len(entry.records) == SAMPLE[: length + 1].count(b"\n") - 1


def test_a_foreign_or_newer_file_is_named_and_costs_no_other(tmp_path):
    newer = SAMPLE.replace(b'"version":1', b'"version":2')
    entries, problems = holding(tmp_path, k3x9qa=SAMPLE, newer=newer, junk=b"\xff\x00", empty=b"").entries()
    assert [entry.id for entry in entries] == ["k3x9qa"]
    assert sorted("newer gpuctl" in str(problem) for problem in problems) == [False, False, True]


@pytest.mark.parametrize(("folder_mode", "file_mode"), [(0o755, 0o600), (0o2770, 0o660)])
def test_it_is_private_unless_the_folder_is_a_teams(tmp_path, folder_mode, file_mode):
    tmp_path.chmod(folder_mode)
    writer = Journal(tmp_path).begin(BEGAN)
    writer.write(Ended("done", at=2.0))
    writer.close()
    assert stat.S_IMODE((tmp_path / "journal/abc.jsonl").stat().st_mode) == file_mode


def test_an_id_is_never_a_path(tmp_path):
    (tmp_path / "outside.jsonl").write_bytes(SAMPLE)
    with pytest.raises(UsageError, match="has no action"):
        holding(tmp_path).entry("../outside")


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(JournalError, match="cannot write the journal"):
        Journal(tmp_path / "file").begin(BEGAN)
