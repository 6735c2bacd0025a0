"""Drain and resume from the screen, against the demo cluster over SSH."""

import contextlib
import dataclasses

import pytest
from msgspec.structs import replace

from gpuctl.config.settings import Settings
from gpuctl.demo.launch import demo_cluster
from gpuctl.monitor.cluster import open_cluster
from tests.tui.driver import driving


@pytest.fixture
def clock():
    """These tests run in real time."""


@pytest.fixture
async def cluster():
    async with demo_cluster(Settings(interval=0.5), nodes=6) as route, open_cluster(*route) as opened:
        yield opened


@contextlib.asynccontextmanager
async def at_nodes(cluster, **settings):
    cluster = dataclasses.replace(cluster, settings=replace(cluster.settings, **settings))
    async with driving(cluster, (100, 30)) as console:
        await console.until("live 0.5s")
        await console.press("2")
        yield console


async def drained(cluster):
    return {node.name: node.reason for node in await cluster.scheduler.read_nodes() if "drain" in node.flags}


async def preview_drain(console, reason="fan"):
    await console.act("Drain")
    await console.until("Reason")
    await console.press("ctrl+u", *reason, "enter")


async def test_drain_shows_its_plan_runs_on_y_is_journalled_and_resumes(cluster):
    async with at_nodes(cluster) as console:
        name = console.cursor.split()[0]
        await preview_drain(console)
        await console.until(f"Drain {name} on demo?")
        assert f"scontrol update NodeName={name} State=DRAIN" in console.text
        await console.press("enter")
        assert name not in await drained(cluster)
        await console.press("y")
        await console.until(": done.")
        assert (await drained(cluster))[name].endswith(": fan")
        await console.press("enter", "8")
        await console.until(lambda: f"Drain {name} done" in console.cursor)
        await console.press("enter")
        await console.until("To undo by hand")
        await console.press("2")
        await console.until(lambda: "drain" in console.cursor.split()[1])
        await console.act("Resume")
        await console.until(f"Resume {name} on demo?")
        await console.press("y")
        await console.until(": done.")
        assert name not in await drained(cluster)


async def test_marked_rows_that_a_filter_hides_are_in_the_plan(cluster):
    async with at_nodes(cluster) as console:
        first, second = list(cluster.monitor.snapshot.nodes)[:2]
        await console.press("space", "space", "/", *"zz", "enter", "a")
        assert "(2 hidden by the filter)" in console.text
        await console.press("escape")
        await preview_drain(console)
        await console.until("on demo?")
        assert "Marked, and hidden by the filter: gpu-a[01-02]" in console.text
        await console.press("y")
        await console.until(": done.")
        assert {first, second} <= set(await drained(cluster))
        await console.press("enter")
        await console.gone("marked")


async def test_empty_reason_is_asked_for_again(cluster):
    async with at_nodes(cluster) as console:
        await preview_drain(console, "")
        await console.until(lambda: "▲" in console.text.partition("Reason")[2].partition("preview")[0])
        await console.press("x", "enter")
        await console.until("on demo?")


@pytest.mark.parametrize(
    ("setting", "preview", "result"),
    [
        ("read_only", "Refused by the check read-only", "Nothing was changed"),
        ("dry_run", "on demo?", "nothing was changed"),
    ],
)
async def test_read_only_and_dry_run_change_nothing(cluster, setting, preview, result):
    before = await drained(cluster)
    async with at_nodes(cluster, **{setting: True}) as console:
        await preview_drain(console)
        await console.until(preview)
        await console.press("f", "y")
        await console.until(result)
    assert await drained(cluster) == before


async def test_taking_over_a_drain_is_refused_until_forced_and_confirmed(cluster):
    node = (await cluster.scheduler.read_nodes())[0]
    await cluster.scheduler.send(cluster.scheduler.drain(node, "gpuctl: grace abc123: cables"))
    async with at_nodes(cluster) as console:
        await console.go(node.name)
        await console.go("Drain")
        await console.until("Reason")
        await console.press("ctrl+u", "x", "enter")
        await console.until(f"Refused by the check owner: {node.name}: grace")
        await console.press("y", "f")
        await console.until("owner (forced)")
        assert (await drained(cluster))[node.name].startswith("gpuctl: grace")
        await console.press("y")
        await console.until(": done.")
