import pytest

from gpuctl.config.settings import Settings
from gpuctl.model.errors import UsageError
from gpuctl.model.place import Cable, Place
from gpuctl.model.spread import spread_of
from gpuctl.monitor.topology import load_topology
from tests import fleet


def place(name="n1", scheduled=None, ports=(), **settings):
    return load_topology(Settings(**settings)).place(name, scheduled, ports)


def test_the_config_beats_slurms_topology_which_beats_labels():
    labelled = fleet.scheduled("n1", features=("rackmount", "rack=r7", "leaf12"))
    told = fleet.scheduled("n1", features=labelled.features, switch="s1", rack="block1")
    assert place(scheduled=labelled) == Place("r7", "leaf12")
    assert place(scheduled=told) == Place("block1", "s1")
    assert place(scheduled=told, racks={"a": "n[1-4]"}) == Place("a", "s1")


@pytest.mark.parametrize(
    ("file", "name", "expected"),
    [
        ("topology-block.conf", "hpcbench-hpc-70", Place(rack="block_5e797fc6-0f46-421a-8724-0e102c0f721e")),
        ("topology-block_nvl.conf", "srv2108", Place(rack="rack21")),
        ("topology-tree.conf", "hpcbench-hpc-49", Place(switch="sw01")),
    ],
)
def test_a_copy_of_topology_conf_places_nodes(corpus, file, name, expected):
    assert place(name, topology_file=corpus / "slurm" / file) == expected


def test_topology_conf_as_people_write_it(tmp_path):
    file = tmp_path / "topology.conf"
    file.write_text(
        "\ufeffswitchname=s1 \\ \r\n nodes=n[1-2] # x\r\n"
        "# SwitchName=old Nodes=n1\r\nSwitchName=top Switches=s1\r\n"
    )
    assert place(topology_file=file).switch == "s1"


def test_a_cable_is_found_by_guid_or_else_by_description(corpus):
    ports = (fleet.port(0, guid="e09d730300859298"), fleet.port(5), fleet.port(99))
    found = place(
        "a08-p1-dgx-04-c01",
        ports=ports,
        ibnetdiscover_file=corpus / "infiniband/ibnetdiscover_dgx-ndr-fabric.txt",
    )
    leaf = "A09-P1-IBLEAF-04-04"
    assert found == Place(None, leaf, {"mlx5_0/1": Cable(leaf, 2, 73), "mlx5_5/1": Cable(leaf, 1, 73)})


def test_a_wrong_place_is_refused_by_name(tmp_path):
    (file := tmp_path / "notes").write_text("hello")
    for settings, message in (
        ({"racks": {"a": "n1", "b": "n[1-2]"}}, "n1 is in both a and b"),
        ({"switches": {"a": "n[1-"}}, r"switches\.a: "),
        ({"topology_file": file}, "places no node"),
        ({"ibnetdiscover_file": file}, "shows no adapter"),
    ):
        with pytest.raises(UsageError, match=message):
            place(**settings)


@pytest.mark.parametrize(
    ("numbers", "spans", "fewest"),
    [((0, 1), 1, 1), ((3, 4), 2, 1), (range(2, 7), 2, 2), ((0, 1, 4, 5, 8), 3, 2)],
)
def test_a_job_needs_the_fewest_switches_of_its_own_partition(numbers, spans, fewest):
    ours = [fleet.node(f"n{n}", place=Place(switch=f"s{n // 4}")) for n in range(12)]
    other = {"place": Place(switch="big"), "scheduled": fleet.scheduled(partitions=("debug",))}
    job = fleet.job(nodes=[f"n{n}" for n in numbers])
    spread = spread_of(
        fleet.snapshot(*ours, *(fleet.node(f"x{n}", **other) for n in range(9))), job, "switch"
    )
    assert (len(spread.shares), spread.fewest) == (spans, fewest)
