from gpuctl.config.settings import Settings
from gpuctl.monitor.cluster import open_cluster
from tests import fleet
from tests.actions.mig.site import allow_sudo, layout
from tests.model.mig.scenes import mig_node, running, sliced, waiting
from tests.tui.driver import driving, showing

HALF_BUSY = mig_node(sliced(0, "3g.40gb@0", "2g.20gb@4"), processes=[running(0)])


async def open_editor(console):
    await console.press("a")
    await console.until("MIG layout")
    while "MIG layout" not in console.cursor:
        await console.press("down")
    await console.press("enter")
    await console.until("After")


async def test_it_offers_only_what_fits_and_keeps_what_is_in_use():
    async with showing(fleet.snapshot(HALF_BUSY)) as console:
        await console.press("4")
        await open_editor(console)
        assert console.line("│  1g.10gb ") == "1g.10gb 0 + room for 1 more"
        await console.press("right", "right")
        assert "No room for 1g.10gb" in console.text
        assert console.line("Keeps") == "Keeps 2, creates 1."
        assert (console.line("Now").count("["), console.line("After").count("[")) == (2, 3)

        await console.press("j", "j", "j", "j", "left")
        assert "in use stays" in console.text
        await console.press("o")
        assert "MIG stays on" in console.text
        await console.press("c")
        assert console.line("Keeps") == "Keeps 1, destroys 1."
        await console.press("r")
        assert "No change." in console.text


async def test_the_tab_shows_right_sizing_and_the_editor_takes_its_advice():
    jobs = fleet.job("7", ("gpu-m01",), (0,)), waiting("8_[1-9]", "1g.10gb")
    async with showing(fleet.snapshot(HALF_BUSY, jobs=jobs)) as console:
        await console.press("4", "tab", "tab")
        assert "3g.40gb 2g.20gb 4.0 GiB 50%" in console.line("pretrain")
        await console.press("tab")
        assert console.line("3x1g.10gb").startswith("gpu-m01:0 3 3g.40gb,3x1g.10gb")
        await open_editor(console)
        await console.press("w")
        assert console.line("Keeps") == "Keeps 1, destroys 1, creates 3."


async def test_an_edited_layout_goes_through_the_plan_to_the_gpu(ssh_lab, separate_users):
    allow_sudo(ssh_lab.sandbox)
    node = ssh_lab.nodes["gpu-m01"]
    settings = Settings(
        ssh_config=ssh_lab.config, scheduler="none", nodes=node.name, interval=0.2, gpu_services=()
    )
    async with open_cluster(settings) as cluster, driving(cluster) as console:
        await console.press("4")
        await console.until("gpu-m01")
        await open_editor(console)
        assert "These places are a guess" in console.text
        await console.press("left", "j", "j", "right", "enter")
        await console.until("7x1g.10gb → 1g.20gb,6x1g.10gb")
        assert node.tools.changes == []
        await console.type("gpu-m01")
        await console.press("enter")
        await console.until(lambda: (6, "1g.20gb", [1]) in layout(node))
        await console.until(": done")
    assert len(node.tools.changes) == 3
