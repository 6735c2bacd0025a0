import pytest

from gpuctl.actions.mig.gres import resources
from gpuctl.model.errors import GpuctlError
from gpuctl.model.mig.layout import parse_layout
from gpuctl.sources.slurm.gres import parse_gres
from tests import fleet
from tests.model.mig.scenes import sliced

GPUS = (fleet.gpu(0), fleet.gpu(1), sliced(2, "4g.40gb", "3g.40gb"))


@pytest.mark.parametrize(
    ("before", "index", "spec", "after"),
    [
        ("gpu:2,gpu:4g.40gb:1,gpu:3g.40gb:1", 0, "2x3g.40gb", "gpu:h100:1,gpu:4g.40gb:1,gpu:3g.40gb:3"),
        ("gpu:big:2,gpu:hbm3_4g.40gb:1,gpu:hbm3_3g.40gb:1", 2, "7g.80gb", "gpu:big:2,gpu:hbm3_7g.80gb:1"),
        ("gpu:big:2,gpu:4g.40gb:1,gpu:3g.40gb:1", 2, "off", "gpu:big:3"),
        ("gpu:big:2,gpu:4g.40gb:1,gpu:3g.40gb:1", 2, "2x1c.3g.40gb", "gpu:big:2,gpu:1c.3g.40gb:2"),
        ("gpu:big:2,gpu:4g.40gb:1,gpu:3g.40gb:1", 2, "empty", "gpu:big:2"),
    ],
)
def test_the_new_gres_counts_every_gpu_and_keeps_the_sites_names(before, index, spec, after):
    found = resources(fleet.scheduled(gres=parse_gres(before)), GPUS, {fleet.pci(index): parse_layout(spec)})
    assert str(found) == after
    assert found.known_to(fleet.scheduled(gres=parse_gres(after)))
    assert not found.known_to(fleet.scheduled(gres=parse_gres(before)))


def test_a_lost_gpu_is_never_written_out_of_slurm():
    with pytest.raises(GpuctlError, match="is lost"):
        resources(fleet.scheduled(), (*GPUS, fleet.gpu(3, status="lost")), {fleet.pci(0): ()})
