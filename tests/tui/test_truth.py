"""What is missing, old or unknown must look so."""

import pytest

from gpuctl.model.kernel import KernelLog
from gpuctl.model.report import NodeReport, NvmlState
from gpuctl.model.snapshot import Source
from tests import fleet
from tests.tui.driver import showing, tokyo
from tests.widgets.stage import strips

SSH_OK = Source("ssh", "ok", read_at=fleet.NOW)


def troubled(console):
    """The text in red or amber."""
    segments = (segment for strip in strips(console.app) for segment in strip)
    return [s.text for s in segments if s.style and s.style.color and s.style.color.number in (1, 3, 9, 11)]


def dimmed(console, text):
    return all(s.style.dim for strip in strips(console.app) for s in strip if text in s.text)


async def test_missing_reading_shows_its_cause_and_never_zero():
    facts = fleet.report(gpus=(fleet.gpu(0, gaps={"power_w": "no_permission"}), fleet.gpu(1, status="lost")))
    snapshot = fleet.snapshot(fleet.node(report=facts), readings={"gpu-a01": {0: {"power_w": None}}})
    async with showing(snapshot) as console:
        await console.press("3", "enter")
        await console.until("Power       – no permission")
        await console.press("escape", "j")
        assert console.cursor == "gpu-a01 1 lost – – – –"
        await console.press("enter")
        await console.until("Busy        – GPU lost")
        assert "Not known: GPU lost." in console.text


async def test_silent_node_keeps_its_readings_marked_old():
    silent = fleet.node("gpu-a02", reach="unreachable", report=fleet.report(error="No route to host"))
    async with showing(fleet.snapshot(fleet.node(), silent)) as console:
        assert "1/2 nodes" in console.text
        assert "a02 ········" in console.text
        assert "No faults found. 1 of 2 nodes are not being read." in console.text
        await console.press("3", "G")
        assert console.cursor.startswith("gpu-a02 7 unknown ~98%")
        await console.press("enter")
        await console.until("No route to host")
        assert "~61°C" in console.text


async def test_stale_scheduler_is_named_and_its_jobs_look_old():
    slurm = Source("slurm", "stale", "Connection refused", fleet.NOW - 180)
    async with showing(tokyo(sources=(slurm, SSH_OK))) as console:
        await console.press("6")
        assert console.line("tokyo").endswith("partly stale")
        assert "slurm last answered 3m ago: Connection refused" in console.text
        assert "~running" in console.cursor


async def test_stalled_monitor_freezes_the_screen_until_it_is_back(clock):
    async with showing(tokyo()) as console:
        await console.press("2")
        assert not dimmed(console, "gpu-b01")
        clock.now += 40
        await console.until("FROZEN 40s")
        await console.until(lambda: dimmed(console, "gpu-b01"))
        console.monitor.publish(tokyo(taken_at=clock.now))
        await console.until("live 2s")
        await console.until(lambda: not dimmed(console, "gpu-b01"))


async def test_unreadable_kernel_log_is_not_a_quiet_one():
    blind = fleet.node(report=fleet.report(kernel=KernelLog(error="permission denied")))
    async with showing(fleet.snapshot(blind), (200, 50)) as console:
        await console.press("2", "enter")
        await console.until("Cannot see Xids: permission denied")
        assert "No GPU events" not in console.text


async def test_healthy_busy_cluster_has_no_red_or_amber():
    async with showing(fleet.snapshot(fleet.node(), jobs=[fleet.job()]), (200, 50)) as console:
        for keys in ("1", "2", "\r", "3", "\r", "5", "6", "\r"):
            await console.press(keys.replace("\r", "enter"))
            assert troubled(console) == []
        console.monitor.publish(tokyo())
        await console.until(lambda: troubled(console))


async def test_read_only_and_dry_run_are_marked_however_narrow():
    async with showing(tokyo(), (40, 10), read_only=True, dry_run=True) as console:
        assert "READ-ONLY DRY RUN" in console.line("live")


@pytest.mark.parametrize(
    ("snapshot", "sentences"),
    [
        (
            fleet.snapshot(sources=(Source("slurm", "stale"),)),
            dict.fromkeys("1234567", "Waiting for slurm"),
        ),
        (
            fleet.snapshot(sources=(Source("slurm", "failed", "no munge"),)),
            {"2": "No nodes are known. slurm: no munge", "6": "Cannot read slurm: no munge"},
        ),
        (
            fleet.snapshot(
                fleet.node(reach="unprobed", report=NodeReport("dialling")),
                sources=(Source("slurm", "ok", read_at=fleet.NOW), Source("ssh", "stale")),
            ),
            {"1": "No findings so far. Connecting to 1 node", "3": "Connecting to 1 node"},
        ),
        (
            fleet.snapshot(
                fleet.node(scheduled=None, report=fleet.report(ports=())), scheduler=None, sources=(SSH_OK,)
            ),
            {
                "4": "No GPU is in MIG mode",
                "5": "No node reports a port",
                "6": "There is no scheduler",
                "8": "No action",
            },
        ),
    ],
    ids=["starting", "scheduler down", "connecting", "plain host"],
)
async def test_empty_box_says_why(snapshot, sentences):
    async with showing(snapshot) as console:
        for tab, sentence in sentences.items():
            await console.press(tab)
            await console.until(sentence)


@pytest.mark.parametrize(
    ("nvml", "why"),
    [
        (NvmlState("no_library", "NVML is not found"), "NVML is not found"),
        (NvmlState("ok"), "the driver lists none"),
    ],
)
async def test_machine_with_no_gpu_in_sight_is_not_called_faultless(nvml, why):
    async with showing(fleet.snapshot(fleet.node(report=fleet.report(gpus=(), nvml=nvml)))) as console:
        assert f"No GPU can be seen, so none is checked: {why}." in console.text
        assert "No faults" not in console.text


async def test_paused_gpu_says_whose_pause_it_is_and_is_found_by_its_status():
    paused = fleet.report(gpus=(fleet.gpu(0, status="paused"),), nvml=NvmlState("paused", "paused by grace"))
    async with showing(fleet.snapshot(fleet.node(report=paused))) as console:
        await console.press(*"3/status=paused", "enter")
        assert console.cursor.startswith("gpu-a01 0 paused by grace")
        await console.press("2", "enter")
        await console.until("paused by grace")


@pytest.mark.parametrize("size", [(80, 24), (200, 50)])
async def test_overview_has_the_whole_next_step_of_the_selected_finding(size):
    step = "Look at the cable and the switch port, " * 4 + "then resume."
    findings = (fleet.finding(), fleet.finding(rule="port-down", severity="warning", next_step=step))
    async with showing(tokyo(findings=findings), size) as console:
        await console.press("j")
        assert step in " ".join(console.text.split())
