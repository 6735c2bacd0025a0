import pytest
from msgspec.structs import replace

from gpuctl.model.chassis import Chassis, Fan
from gpuctl.model.report import HostInfo
from gpuctl.model.storage import Disk, Storage
from gpuctl.views.room.documents import rack_document
from gpuctl.views.room.racks import HEAT_STRIP, RACKS
from tests import fleet
from tests.findings.room.scenes import HOME, SCRATCH, logged, node, with_host_readings
from tests.tui.driver import showing


def hall():
    """Two racks of four. The second is hot, and its last node is out of reach."""
    home = replace(HOME, read_bytes_per_s=1e8)
    nodes = [node(number, home, SCRATCH, rack=f"r{(number + 3) // 4}") for number in range(1, 8)]
    nodes[5] = node(
        6,
        rack="r2",
        host=HostInfo(driver="575.57.08"),
        storage=Storage(
            (replace(HOME, state="hung"),), (Disk("nvme0n1", temp_c=44),), {"lustre_traffic": "root's"}
        ),
        chassis=Chassis(fans=(Fan("fan2", 0, True),), gaps={"memory_errors": "no EDAC driver is loaded"}),
        kernel=logged("nfs: server nas not responding, still trying"),
    )
    snapshot = fleet.snapshot(*nodes, node(8, HOME, rack="r2", fields={"reach": "unreachable"}))
    snapshot = with_host_readings(snapshot, "inlet_temp_c", [18, 18, 21, 21, 36, 39, 36, 50])
    return with_host_readings(snapshot, "node_power_w", [8000, None, *[8000] * 6])


def test_a_rack_s_totals_leave_out_what_is_not_live_and_never_pass_a_part_for_the_whole():
    snapshot = hall()
    first, second = (rack_document(snapshot, row) for row in RACKS.rows(snapshot))
    assert (first["gpu_power_w"], first["node_power_w"]) == (4 * 8 * 640, None)
    assert (second["gpu_power_w"], second["node_power_w"], second["inlet_temp_c"]) == (3 * 8 * 640, 24000, 39)


@pytest.mark.parametrize(("width", "strip"), [(16, "▇36 █39 ▇36 ·   "), (4, "▇█▇·"), (2, "█▇")])
def test_the_strip_shows_each_node_s_air_in_any_width(width, strip):
    snapshot = hall()
    assert HEAT_STRIP.draw(snapshot, RACKS.rows(snapshot)[1], width).plain == strip


async def test_the_room_tab_shows_the_hot_rack_the_hung_mount_and_the_odd_node_and_leads_to_it():
    async with showing(hall(), (120, 90)) as console:
        await console.press("9")
        assert "▁18 ▁18 ▂21 ▂21" in console.line("r1")
        assert console.line("/home").startswith("/home nfs4 7 hung on 1")
        assert "600 MB/s" in console.line("/home")
        assert console.line("575.57.08").startswith("driver 575.57.08 odd 1 gpu-a06")
        await console.press("j", "enter")
        await console.until("Room › gpu-a06")
        for words in ("fan2 failed", "39°C", "no EDAC driver", "not responding", "lustre traffic", "44°C"):
            assert words in console.text
