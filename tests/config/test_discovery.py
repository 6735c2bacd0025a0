import pytest

from gpuctl.config.discovery import resolved
from gpuctl.config.settings import Settings
from gpuctl.model.errors import UsageError


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("GPUCTL_SYSROOT", str(tmp_path))


def test_with_nothing_configured_it_explains_the_ways_to_start():
    with pytest.raises(UsageError, match=r"--login.*-w NODES.*gpuctl demo"):
        resolved(Settings())


def test_a_sites_own_slurm_comes_before_this_machines_gpus(tmp_path):
    (tmp_path / "proc/driver/nvidia/gpus/0000:19:00.0").mkdir(parents=True)
    assert resolved(Settings()).local
    (tmp_path / "scontrol").touch(0o755)
    assert (resolved(Settings()).scheduler, resolved(Settings()).local) == ("slurm", False)


def test_a_host_list_alone_needs_no_scheduler():
    assert resolved(Settings(nodes="gpu1")).scheduler == "none"
