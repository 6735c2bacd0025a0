import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuctl.model.scheduling import Gres, whole_gpus
from gpuctl.sources.slurm.gres import MAX_INDEX, gpus_in_tres, parse_gres


@pytest.mark.parametrize(
    ("text", "entries"),
    [
        ("gpu:6", [Gres(6)]),
        ("gpu:l40s:6", [Gres(6, "l40s")]),
        ("gpu:8(S:0,2)", [Gres(8)]),
        ("gpu:(null):3(IDX:1,5-6)", [Gres(3, indices=(1, 5, 6))]),
        ("gpu:2080:4", [Gres(4, "2080")]),
        ("gpu:a100:no_consume:1", [Gres(1, "a100")]),
        ("gpu(IDX:0-1)", [Gres(2, indices=(0, 1))]),
        ("gpu:h100(CNT:4)", [Gres(4, "h100")]),
        ("gres:gpu", [Gres(1)]),
        ("gres/gpu:h100", [Gres(1, "h100")]),
        ("cpu=4,gres/gpu:h100=2", [Gres(2, "h100")]),
        ("gpu:a100_1c.3g.20gb:3", [Gres(3, "a100_1c.3g.20gb", "1c.3g.20gb")]),
        ("gpu:1g.10gb+me:1", [Gres(1, "1g.10gb+me", "1g.10gb+me")]),
        ("gpu:h100:0(IDX:N/A)", []),
        ("gres/gpumem=80G,gres/gpuutil=99,gpu_mem:80,mps:100,shard:gpu:2(0/4,2/4)", []),
        ("(null)", []),
        ("N/A", []),
        ("gpu:2(IDX:0-999999999)", [Gres(2)]),
    ],
)
def test_each_spelling_gives_its_gpus(text, entries):
    assert list(parse_gres(text)) == entries


def test_mig_devices_are_not_whole_gpus_and_shards_are_neither():
    gres = parse_gres("gpu:h100:2(S:0),gpu:h100_3g.40gb:4(S:1),shard:16")
    assert gres == (Gres(2, "h100"), Gres(4, "h100_3g.40gb", "3g.40gb"))
    assert whole_gpus(gres) == 2


def test_typed_tres_counts_only_where_there_is_no_total():
    assert gpus_in_tres("cpu=96,node=2,gres/gpu=12,gres/gpu:h100=12") == 12
    assert gpus_in_tres("gres/gpu:h100=2,gres/gpu:a100=3") == 5


@given(st.lists(st.tuples(st.sampled_from([None, "h100", "a-1.x"]), st.sets(st.integers(0, 63), min_size=1))))
def test_written_entries_are_read_back(entries):
    text = ",vis:no_consume:1(S:0,1),".join(
        f"gpu:{kind or '(null)'}:{len(indices)}(IDX:{','.join(map(str, sorted(indices)))})"
        for kind, indices in entries
    )
    assert parse_gres(text) == tuple(Gres(len(i), kind, None, tuple(sorted(i))) for kind, i in entries)


@given(st.lists(st.sampled_from(["gpu", "gres/", "(IDX:", "(null)", "99999", *":=(),-3²"])).map("".join))
def test_any_text_gives_sane_entries(text):
    for entry in parse_gres(text):
        assert entry.count > 0
        assert all(0 <= index <= MAX_INDEX for index in entry.indices)
