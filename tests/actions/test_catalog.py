from types import SimpleNamespace

import pytest

from gpuctl.actions.catalog import offers
from gpuctl.actions.offer import Selection
from gpuctl.config.settings import Settings
from gpuctl.model.finding import GpuRef
from gpuctl.model.gpu import Process
from gpuctl.monitor.cluster import Cluster
from gpuctl.sources.slurm.commands import SlurmCommands
from gpuctl.transport.local import LocalDialer
from tests import fleet

NODES = ("gpu-a01",)


def labels(snapshot, selection):
    cluster = Cluster(
        Settings(), LocalDialer(), SlurmCommands(None, "login", 1), SimpleNamespace(snapshot=snapshot)
    )
    return [offer.label for offer in offers(cluster, selection)]


@pytest.mark.parametrize(
    ("job", "first"),
    [
        ({"requeueable": True}, ["Requeue", "Cancel"]),
        ({"state": "pending", "held": True}, ["Release", "Cancel"]),
        ({"state": "failed"}, ["Drain"]),
        ({"state": "completed"}, []),
    ],
)
def test_a_job_is_offered_what_suits_its_state(job, first):
    snapshot = fleet.snapshot(fleet.node(scheduled=fleet.scheduled()), jobs=[fleet.job(**job)])
    assert labels(snapshot, Selection(NODES, jobs=("4211",)))[: len(first) or None] == first


def test_a_mig_gpu_is_offered_its_layout_first_and_a_process_its_end():
    process = Process(9001, fleet.pci(0))
    report = fleet.report(gpus=(fleet.gpu(0, mig_mode=True),), processes=(process,))
    snapshot = fleet.snapshot(fleet.node(report=report, scheduled=fleet.scheduled()))
    gpu = Selection(NODES, (GpuRef(*NODES, 0, fleet.pci(0)),))
    assert (labels(snapshot, gpu)[0], labels(snapshot, gpu)[-1]) == ("MIG layout", "Kill 9001")
    assert labels(snapshot, gpu._replace(processes=((*NODES, process),)))[0] == "Kill 9001"
