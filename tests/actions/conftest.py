import pytest

from tests.actions.chores.login import Login
from tests.actions.repair.site import Site


@pytest.fixture
def site_kind():
    return Site


@pytest.fixture
def _as_engineer(ssh_lab, separate_users, monkeypatch):
    monkeypatch.setenv("LOGNAME", ssh_lab.engineer.name)
    monkeypatch.delenv("SUDO_USER", raising=False)
    monkeypatch.setattr("gpuctl.actions.kill.ENDING_S", 0.5)
    monkeypatch.setattr("gpuctl.actions.restart.STARTING_S", 0.3)


@pytest.fixture
def bare(ssh_lab, _as_engineer, site_kind):
    """Real sshd and sudo, and no scheduler."""
    return site_kind(ssh_lab)


@pytest.fixture
def site(lab, _as_engineer, site_kind):
    """With real Slurm too."""
    return site_kind(lab.ssh, lab)


@pytest.fixture
def login(lab, monkeypatch):
    return Login(lab, monkeypatch)
