import json
import os
import signal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuctl.probe.cgroups import container_runtime
from gpuctl.probe.launchers import place_in_job
from gpuctl.probe.traffic import IpTraffic
from tests.probe.running import wait_for

SRUN = {"SLURM_PROCID": "3", "SLURM_NTASKS": "8", "SLURM_STEP_ID": "0"}
RANK = {"RANK": "9", "WORLD_SIZE": "16"}
ID = "c" * 64


def tf(kind, index):
    cluster = {"chief": ["a:1"], "worker": ["b:1", "c:1"], "ps": ["d:1"]}
    return {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": kind, "index": index}})}


@pytest.mark.parametrize(
    ("environ", "expected"),
    [
        (RANK | {"TORCHELASTIC_RESTART_COUNT": "0"}, ("torchrun", 9, 16, None)),
        (RANK | {"CROSS_RANK": "1"}, ("DeepSpeed", 9, 16, None)),
        ({"HOROVOD_RANK": "1", "HOROVOD_SIZE": "4"}, ("Horovod", 1, 4, None)),
        ({"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "4"}, ("Open MPI", 0, 4, None)),
        ({"MV2_COMM_WORLD_RANK": "2", "MV2_COMM_WORLD_SIZE": "4", "PMI_RANK": "2"}, ("MVAPICH", 2, 4, None)),
        ({"RANK": "-1", "PMI_RANK": "2", "MPI_LOCALRANKID": "0"}, ("MPICH", 2, None, None)),
        (tf("worker", 1), ("TensorFlow", 2, 3, None)),
        (tf("ps", 0), ("TensorFlow", None, None, "ps 0")),
        ({"RANK": "9" * 5000, "PMI_RANK": "²", "TF_CONFIG": "[" * 99999}, ("srun", 3, 8, None)),
    ],
)
def test_a_launchers_rank_comes_before_slurms(environ, expected):
    assert tuple(place_in_job(SRUN | environ).values()) == expected


def test_a_batch_script_and_workers_of_ray_and_dask_have_no_rank():
    assert place_in_job({"SLURM_PROCID": "0", "SLURM_NTASKS": "8"})["rank"] is None
    assert tuple(place_in_job(SRUN, "ray::Trainer.step").values()) == ("Ray", None, None, "Trainer.step")
    dask = place_in_job(SRUN, "python -c from multiprocessing", "python /bin/dask cuda worker s:8786")
    assert (dask["launcher"], dask["rank"]) == ("Dask", None)


KEYS = st.sampled_from(["task", "cluster", "type", "index", "worker", "chief"])


@given(
    st.recursive(
        st.none() | st.integers() | KEYS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner)
    )
)
def test_no_tf_config_breaks_the_probe(config):
    assert (place_in_job({"TF_CONFIG": json.dumps(config)})["rank"] or 0) >= 0


@pytest.mark.parametrize(
    ("cgroups", "mounts", "runtime"),
    [
        (f"0::/system.slice/docker-{ID}.scope", "", "Docker"),
        (f"0::/kubepods.slice/cri-containerd-{ID}.scope", "", "containerd"),
        ("0::/", "9 1 8:1 /data/user-7/pyxis_76.0 / rw - ext4 /dev/sda1 rw", "Enroot"),
        (
            "0::/",
            "9 1 0:5 / / ro - overlay overlay lowerdir=/var/lib/apptainer/mnt/session/rootfs",
            "Apptainer",
        ),
        ("0::/", "9 1 8:1 / / rw - ext4 /dev/sda1 rw\n10 9 0:7 / /run/enroot rw - tmpfs tmpfs rw", None),
    ],
)
def test_a_containers_runtime_shows_in_its_cgroup_or_its_root(cgroups, mounts, runtime):
    assert container_runtime(cgroups, mounts) == runtime


def test_ip_traffic_leaves_out_interfaces_that_would_count_it_again(node, monkeypatch):
    monkeypatch.setenv("GPUCTL_SYSROOT", str(node.root))
    traffic = IpTraffic()
    node.ip_traffic("eth0", 0, 0)
    node.ip_traffic("bond0", 0, 0, physical=False)
    assert set(traffic.read().values()) == {None}
    node.ip_traffic("eth0", 0, 10**9)
    node.ip_traffic("bond0", 10**9, 10**9, physical=False)
    wait_for(lambda: traffic.read()["ip_tx_bytes_per_s"])
    assert traffic.read()["ip_rx_bytes_per_s"] == 0


def test_a_process_is_seen_to_stop_and_go_on_and_its_gpu_has_tensor_use(start, node, spawn):
    job = spawn()
    node.set(0, tensor_pct=41)
    node.add_process(0, job.pid)
    probe = start(node).ready()
    probe.until(lambda: probe.readings[0].tensor_pct == 41)
    assert (probe.readings[1].tensor_pct, probe.processes[0].halt) == (None, None)
    os.kill(job.pid, signal.SIGSTOP)
    probe.until(lambda: probe.processes[0].halt == "stopped")
    os.kill(job.pid, signal.SIGCONT)
    probe.until(lambda: probe.processes[0].halt is None)
