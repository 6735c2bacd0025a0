import pytest

from gpuctl.cli.get import TABLES
from gpuctl.model.interconnect import Interconnect, PciDevice
from gpuctl.model.storage import Disk, Mount, Storage
from gpuctl.views.filter import Filter
from tests import fleet


@pytest.mark.parametrize("table", ["links", "mounts", "disks"])
def test_a_silent_nodes_rows_have_an_age(table):
    report = fleet.report(
        storage=Storage((Mount("/", "/dev/sda1", "ext4"),), (Disk("sda"),)),
        interconnect=Interconnect((PciDevice(fleet.pci(0), "gpu"),)),
    )
    snapshot = fleet.snapshot(fleet.node("n1", report=report), fleet.node("n2", report=report, reach="stale"))
    assert [row.node.name for row in Filter(TABLES[table].listing, "age>1m").rows(snapshot)] == ["n2"]
