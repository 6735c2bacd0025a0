import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from gpuctl.model.gpu import GpuState, MigInstance
from gpuctl.model.scheduling import Allocation, ScheduledNode
from gpuctl.sources.slurm.gres import parse_gres
from gpuctl.sources.slurm.placement import held_gpus


def gpu(slot, minor, *profiles):
    mig = tuple(MigInstance(profile, gi, ci=0) for gi, profile in enumerate(profiles))
    return GpuState(f"0000:{slot:02}:00.0", "ok", minor=minor, mig_mode=bool(mig), mig=mig)


def lost(slot):
    return GpuState(f"0000:{slot:02}:00.0", "lost")


def slots(configured, holds, gpus, version="24.11.5"):
    node = ScheduledNode("n1", gres=parse_gres(configured), version=version)
    return [int(pci[5:7]) for pci in held_gpus(node, Allocation("n1", parse_gres(holds)), gpus)]


IN_ORDER = [gpu(slot, slot) for slot in range(4)]
SWAPPED = [gpu(0, 1), gpu(1, 0), gpu(2, 2), gpu(3, 3)]


@pytest.mark.parametrize(
    ("holds", "gpus", "expected"),
    [
        pytest.param("gpu:2(IDX:1,3)", IN_ORDER[::-1], [1, 3], id="both orders agree"),
        pytest.param("gpu:2(IDX:0,2)", SWAPPED, [2], id="orders disagree on one"),
        pytest.param("gpu:2(IDX:0-1)", SWAPPED, [0, 1], id="orders disagree within the job"),
        pytest.param("gpu:1(IDX:1)", [gpu(0, 0), lost(1), *IN_ORDER[2:]], [1], id="one lost"),
        pytest.param("gpu:2(IDX:1,3)", [gpu(0, 0), lost(1), lost(2), gpu(3, 3)], [3], id="two lost"),
        pytest.param("gpu:4(IDX:0-3)", [lost(slot) for slot in range(4)], [0, 1, 2, 3], id="all lost"),
        pytest.param("gpu:1(IDX:1)", IN_ORDER[:3], [], id="one missing"),
        pytest.param("gpu:2(IDX:0-1)", IN_ORDER[:3], [0], id="one missing, neighbours held"),
        pytest.param("gpu:4", IN_ORDER[:3], [0, 1, 2], id="whole node without indices"),
        pytest.param("gpu:2", IN_ORDER, [], id="no indices"),
        pytest.param("gpu:4(IDX:0-3)", [*IN_ORDER, gpu(4, 4)], [], id="a GPU that Slurm lacks"),
        pytest.param("gpu:1(IDX:9)", IN_ORDER, [], id="index out of range"),
        pytest.param("", IN_ORDER, [], id="no GPUs held"),
        pytest.param("gpu:1(IDX:0)", [], [], id="no GPUs seen"),
    ],
)
def test_only_certain_gpus_are_named(holds, gpus, expected):
    assert slots("gpu:4", holds, gpus) == expected


def test_a_mig_device_names_its_parent_where_the_version_fixes_the_order():
    gpus = [gpu(slot, slot, *["1g.10gb"] * 7) for slot in range(3)]
    assert slots("gpu:1g.10gb:21", "gpu:1g.10gb:2(IDX:7-8)", gpus) == [1]
    assert slots("gpu:1g.10gb:21", "gpu:1g.10gb:1(IDX:8)", gpus, version="22.05.8") == []


def test_types_tell_whole_gpus_from_mig_parents():
    gpus = [gpu(0, 0, "3g.40gb", "3g.40gb"), gpu(1, 1), gpu(2, 2)]
    configured = "gpu:h100:2,gpu:h100_3g.40gb:2"
    assert slots(configured, "gpu:h100:1(IDX:0)", gpus) == [1]
    assert slots(configured, "gpu:h100:1(IDX:3)", gpus) == [2]
    assert slots(configured, "gpu:h100_3g.40gb:1(IDX:2)", gpus) == [0]


def test_the_only_gpu_with_a_profile_is_known_even_when_another_is_lost():
    gpus = [gpu(0, 0, "4g.40gb", "3g.40gb"), lost(1)]
    configured = "gpu:4g.40gb:1,gpu:3g.40gb:1,gpu:1g.10gb:7"
    assert slots(configured, "gpu:3g.40gb:1(IDX:1)", gpus) == [0]
    assert slots(configured, "gpu:1g.10gb:1(IDX:4)", gpus) == []


@settings(max_examples=400)
@given(st.data())
def test_no_gpu_is_named_that_slurmd_would_not_have_given(data):
    """Sorts devices as slurmd does, then hides what a broken node would hide."""
    layouts = st.sampled_from([(), (), (), ("3g.40gb", "3g.40gb"), ("4g.40gb", "1g.10gb", "1g.10gb")])
    minors = data.draw(st.integers(1, 5).flatmap(lambda count: st.permutations(range(count))))
    gpus = [gpu(slot, minor, *data.draw(layouts)) for slot, minor in enumerate(minors)]
    devices = [
        (slot, place, kind)
        for slot in sorted(range(len(gpus)), key=minors.__getitem__)
        for place, kind in enumerate([instance.profile for instance in gpus[slot].mig] or ["h100"])
    ]
    version, autodetect = data.draw(st.sampled_from(["22.05.8", "24.11.5"])), data.draw(st.booleans())
    if autodetect:
        mig_last = version == "24.11.5"
        devices.sort(key=lambda d: d[0] if d[2] == "h100" else 99 if mig_last else d[1])
    indices = data.draw(st.sets(st.sampled_from(range(len(devices))), min_size=1))
    fates = st.sampled_from(["ok"] * 5 + ["no minor", "lost", "gone"])
    seen = [
        {"ok": each, "no minor": replace(each, minor=None), "lost": lost(slot)}[fate]
        for slot, each in enumerate(gpus)
        if (fate := data.draw(fates)) != "gone"
    ]
    configured = ",".join(f"gpu:{kind}:1" for _, _, kind in devices)
    holds = ",".join(f"gpu:{devices[index][2]}:1(IDX:{index})" for index in indices)
    assert set(slots(configured, holds, seen, version)) <= {devices[index][0] for index in indices}
