import contextlib
import json
from itertools import pairwise

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuctl.model.gpu import Ecc, GpuState, NvLink
from gpuctl.sources.nodes.frames import BrokenStream, decode
from gpuctl.sources.nodes.lines import Lines
from tests.sources.nodes.script import GREETING, gpus_line, line

GPU = {
    "pci": "0000:19:00.0",
    "status": "ok",
    "index": 0,
    "power_limit_w": 700,
    "ecc": {"enabled": True, "corrected_volatile": 3},
    "nvlinks": [{"link": 0, "up": True, "errors": {"crc": 1}}],
    "mig": [{"profile": "3g.40gb", "gi": 1}],
    "gaps": {"serial": "unsupported"},
}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(list(GPU)), inner, max_size=3)
    ),
    max_leaves=6,
)


def test_a_bad_field_costs_only_itself_and_leaves_a_gap():
    bad = {"index": "zero", "power_limit_w": float("nan"), "ecc": {"enabled": 7, "corrected_volatile": 3}}
    links = [{"link": 0, "errors": {"crc": "many", "replay": 0}}, {"up": True}]
    (gpu,) = decode(gpus_line(GPU | bad | {"nvlinks": links, "mig": [], "newer": 1})).gpus
    assert gpu == GpuState(
        "0000:19:00.0",
        "ok",
        ecc=Ecc(corrected_volatile=3),
        nvlinks=(NvLink(0, errors={"replay": 0}),),
        gaps={"serial": "unsupported", "index": "error", "power_limit_w": "error"},
    )


@given(field=st.sampled_from(list(GPU)), value=JSON)
def test_no_value_in_one_gpu_changes_its_neighbour(field, value):
    frame = decode(gpus_line(GPU | {field: value}, GPU))
    assert frame.gpus[1:] == decode(gpus_line(GPU)).gpus
    msgspec.json.encode(frame)


def test_bad_values_in_a_sample_become_unknown():
    assert decode(b'{"t":"sample","v":[1,NaN,"x",1.5,%d,null,0]}' % 10**30).v == [1, *[None] * 5, 0]


def test_text_that_is_not_unicode_is_replaced():
    raw = (
        b'{"t":"processes","processes":[{"pid":1,"pci":"p","user":"a\xff","command":"b\\ud800"},{"pid":"x"}]}'
    )
    (process,) = decode(raw).processes
    assert (process.user, process.command) == ("a\ufffd", "b?")


@pytest.mark.parametrize(
    "raw",
    [b"", b"You have mail.", b"[1]", b'{"t":"newer"}', b'{"t":"sample","v":[1,', b'{"x":' + b"[" * 100_000],
)
def test_a_line_that_can_be_done_without_is_skipped(raw):
    assert decode(raw) is None


def test_a_frame_is_found_behind_stray_output():
    assert decode(b"quota exceeded" + line("sample", v=[1])).v == [1]


@pytest.mark.parametrize(
    "raw",
    [gpus_line(GPU)[:-20], line("gpus", gpus=7), line("ports", ports=[7] * 100_000)],
    ids=["cut", "no list", "huge"],
)
def test_facts_that_cannot_be_read_are_never_passed_over(raw):
    with pytest.raises(BrokenStream):
        decode(raw)


@given(st.binary(max_size=40), st.lists(st.integers(0, 120), max_size=8))
def test_lines_are_the_same_wherever_the_stream_is_cut(noise, cuts):
    stream, lines = noise + GREETING + b"one\n\ntwo\nunfinished", Lines()
    edges = [0, *sorted(cuts), len(stream) + 120]
    got = [found for start, end in pairwise(edges) for found in lines.feed(stream[start:end])]
    assert got == [b"one", b"", b"two"]


@given(st.sampled_from(["sample", "host", "gpus", "kernel", "ports", "processes"]), JSON)
def test_any_json_is_a_frame_nothing_or_a_broken_stream(tag, value):
    fields = dict.fromkeys(["v", "host", "gpus", "nvml", "lines", "ports", "processes"], value)
    with contextlib.suppress(BrokenStream):
        frame = decode(json.dumps({"t": tag, **fields}).encode())
        assert frame is None or frame.__struct_config__.tag == tag
