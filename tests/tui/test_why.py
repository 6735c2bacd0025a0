import dataclasses

from msgspec.structs import replace

from gpuctl.config.settings import Settings
from gpuctl.demo.launch import demo_cluster
from gpuctl.monitor.cluster import open_cluster
from gpuctl.tui.app import Console
from tests import fleet
from tests.tui.driver import driving, showing, tokyo


async def test_w_explains_a_finding_a_node_and_a_job():
    async with showing(tokyo()) as console:
        await console.press("w")
        assert "gpu-a02:3: fell off the bus (Xid 79)" in console.line("Why")
        await console.press("escape", "2", "w")
        assert console.line("Why") == "Why ✔ No fault is seen on gpu-a01."
        await console.press("6", "w")
        assert "Job 4211 is hurt by gpu-a02:3" in console.line("Why")
        await console.press("y")
        assert "Copied gpu-a02:3" in console.text
        await console.press("6", "t", "w")
        assert "Select a node, a GPU, a job or a finding" in console.text


async def test_a_finding_that_ended_can_still_be_read():
    ended = replace(tokyo().findings[0], ended_at=fleet.NOW - 60)
    async with showing(tokyo(findings=(), ended=(ended,))) as console:
        await console.press("7", "tab")
        assert "1m ago" in console.line("fell off the bus")
        await console.press("enter")
        assert "This finding has closed" in console.text
        assert "NVRM: Xid 79" in console.text


async def test_only_a_new_critical_finding_rings_and_a_failed_hook_stays_in_sight(monkeypatch, clock):
    rung = []
    monkeypatch.setattr(Console, "bell", lambda _: rung.append(clock.now))
    start = tokyo()
    new = fleet.finding(id="new", nodes=("gpu-b01",))
    async with showing(start, notify_command="false") as console:
        for later, findings in ((20, ()), (22, (new,)), (30, (new,))):
            clock.now = fleet.NOW + later
            console.monitor.publish(
                dataclasses.replace(start, taken_at=clock.now, findings=(*start.findings, *findings))
            )
        await console.until("1 alert not delivered: notify_command exited with status 1")
        assert rung == [fleet.NOW + 22]


async def test_m_silences_a_finding_and_the_console_remembers_the_failure():
    demo = demo_cluster(Settings(interval=0.5, timeout=60), nodes=8, seed=1, age=60)
    async with demo as (settings, endpoint), open_cluster(settings, endpoint) as cluster:
        await cluster.monitor.once(samples=1)
        async with driving(cluster) as console:
            await console.press("7", "m", "j", "enter")
            await console.until("Until when?")
            await console.press("enter")
            await console.until("your colleagues")
            await console.press("enter")
            await console.until("silenced: fell off")
            (name,) = cluster.monitor.snapshot.findings[0].nodes
            await console.until(lambda: name in cluster.monitor.snapshot.failures)
