import pytest

from gpuctl.actions.mig.listings import read_geometry, read_instances
from gpuctl.model.errors import SourceError
from gpuctl.model.mig.layout import Instance
from gpuctl.model.mig.models import MODELS

NONE = "No compute instances found: Not Found\n"
PLACES = """\
GPU  0 Profile ID 19 Placements: {0,1,2,3,4,5,6}:1
GPU  0 Profile ID 20 Placements: {0,1,2,3,4,5,6}:1
GPU  0 Profile ID 15 Placements: {0,2,4,6}:2
GPU  0 Profile ID 14 Placements: {0,2,4}:2
GPU  0 Profile ID  9 Placements: {0,4}:4
GPU  0 Profile ID  5 Placement : {0}:4
GPU  0 Profile ID  0 Placement : {0}:8
"""


def test_a_real_h100s_profiles_are_the_tables(corpus):
    profiles = (corpus / "nvidia-smi-text/mig-lgip_h100.excerpt.txt").read_text()
    assert read_geometry("h100-80gb", profiles, PLACES) == MODELS["h100-80gb"].geometry
    with pytest.raises(SourceError, match="-lgipp"):
        read_geometry("h100-80gb", profiles, PLACES.partition("\n")[2])


def test_a_real_a100s_instances_are_read_with_their_places(corpus):
    instances = (corpus / "nvidia-smi-text/mig-lgi_a100_7x1g.excerpt.txt").read_text()
    assert read_instances(instances, NONE) == {7 + at: Instance("1g.5gb", at, ()) for at in range(7)}


@pytest.mark.parametrize("place", ["", "        0:1"])
def test_compute_instances_are_read_with_or_without_places(place):
    instances = "|   0  MIG 3g.40gb    9    2    4:4     |\n|   0  MIG 1g.10gb+me   20    7    0:1     |\n"
    rows = ((2, "1c.3g.40gb"), (2, "2c.3g.40gb"), (7, "1g.10gb"))
    computes = "".join(f"|   0    {gi}    MIG {name}     0     0{place}     |\n" for gi, name in rows)
    assert read_instances(instances, computes) == {
        2: Instance("3g.40gb", 4, (2, 1)),
        7: Instance("1g.10gb+me", 0),
    }


@pytest.mark.parametrize(
    "said",
    ["", "Failed to display GPU instances: Insufficient Permissions",
     "|   0  MIG 3g.40gb    9    2    4:4   |\n|   0  MIG 3g.40gb    9    ?    0:4   |\n"],
)  # fmt: skip
def test_an_answer_that_cannot_be_read_is_never_an_empty_list(said):
    with pytest.raises(SourceError):
        read_instances(said, NONE)
