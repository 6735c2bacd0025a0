import dataclasses

from msgspec.structs import replace
from rich.console import Console

from gpuctl.actions.rank_inquiry import variables_by_pid
from gpuctl.model.seats import seats_of
from gpuctl.views.pages.ranks import RankGrid
from tests.findings.jobs.scene import SPIN, Scene


def drawn(scene, width=76, lines=8):
    snapshot = dataclasses.replace(scene.snapshot, findings=tuple(scene.found()))
    grid = RankGrid(snapshot, scene.history, seats_of(snapshot, "4211", scene.names), None)
    console = Console(width=width)
    with console.capture() as captured:
        console.print(grid.drawn(lines))
    return captured.get()


def test_the_odd_rank_stays_in_sight_when_the_grid_does_not_fit():
    text = drawn(Scene(nodes=64).play(330, {499: {"util_pct": 0}}, **SPIN))
    assert "gpu-a63 ■■■✖■■■■" in text
    assert "and 36 more nodes" in text
    assert "✖ rank 499 gpu-a63:3: 0% busy, 130 W" in text


def test_a_rank_that_lags_is_marked_before_it_is_a_finding():
    assert "■2 v3 ■4" in drawn(Scene(nodes=1).play(30, {3: {"sm_clock_mhz": 1500}}))


def test_a_rank_that_several_processes_inherit_is_not_shown():
    scene = Scene(nodes=1)
    for row in range(8):
        scene.change("processes", row, rank=0)
    text = drawn(scene.play(30))
    assert "■0 ■1 ■2" in text
    assert "The numbers are GPU indices." in text


def test_a_silent_nodes_ranks_are_unknown_and_not_busy():
    scene = Scene()
    scene.nodes["gpu-a02"] = replace(scene.nodes["gpu-a02"], reach="stale")
    assert "gpu-a02 ·8  ·9" in drawn(scene.play(30))


def test_only_allowed_variables_are_taken_from_what_a_node_answers():
    output = b"/proc/7/environ:RANK=3\0/proc/7/environ:RANK=4\0/proc/7/environ:TOKEN=x\0\xff\0"
    assert variables_by_pid(output) == {7: {"RANK": "3"}}
