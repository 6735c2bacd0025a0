import pytest

from tests.actions.validate.site import Site


@pytest.fixture
def _as_engineer(ssh_lab, separate_users, monkeypatch):
    monkeypatch.setenv("LOGNAME", ssh_lab.engineer.name)
    monkeypatch.delenv("SUDO_USER", raising=False)


@pytest.fixture
def bare(ssh_lab, _as_engineer):
    """Real sshd, and no scheduler."""
    return Site(ssh_lab)


@pytest.fixture
def site(lab, _as_engineer):
    """With real Slurm too."""
    return Site(lab.ssh, lab)
