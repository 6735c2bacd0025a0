"""The lab, as pytest fixtures. Each part starts once, on first use, and is reset after each test."""

import contextlib
import os

import pytest

from tests.lab.cluster import Lab
from tests.lab.python36 import find_python36
from tests.lab.sandbox import Sandbox
from tests.lab.slurm import SlurmLab
from tests.lab.ssh import SshLab
from tests.lab.waiting import LabUnavailable

pytest_plugins = ["tests.lab.hardware.fixtures"]


def _skip_what_cannot_run():
    try:
        return (yield)
    except LabUnavailable as reason:
        if os.environ.get("CI") and os.geteuid() == 0:
            raise  # Everything can run there, so a skip would hide a broken installation.
        pytest.skip(str(reason))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    return (yield from _skip_what_cannot_run())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from _skip_what_cannot_run())


@pytest.fixture(scope="session")
def _sandbox():
    with contextlib.closing(Sandbox()) as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def _ssh_lab(_sandbox):
    with contextlib.closing(SshLab(_sandbox)) as ssh:
        yield ssh


@pytest.fixture(scope="session")
def _slurm_lab(_sandbox):
    return SlurmLab(_sandbox)


@pytest.fixture
def sandbox(_sandbox):
    """The lab's users and folder, with no server."""
    yield _sandbox
    _sandbox.reset()


@pytest.fixture
def ssh_lab(sandbox, _ssh_lab):
    """The jump host, the login node and the GPU nodes, with no scheduler."""
    yield _ssh_lab
    sandbox.stop_commands()
    _ssh_lab.reset()


@pytest.fixture
def slurm_lab(sandbox, _slurm_lab):
    """Slurm, with no SSH."""
    yield _slurm_lab
    sandbox.stop_commands()
    _slurm_lab.reset()


@pytest.fixture
def lab(ssh_lab, slurm_lab):
    """The whole cluster."""
    with contextlib.closing(Lab(ssh_lab, slurm_lab)) as joined:
        yield joined


@pytest.fixture
def slurm_on_path(slurm_lab, monkeypatch):
    """`slurm_lab`, whose commands this process now finds on PATH and runs as the engineer."""
    monkeypatch.setenv("PATH", f"{slurm_lab.bin}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("SLURM_CONF", str(slurm_lab.conf))
    return slurm_lab


@pytest.fixture(scope="session")
def separate_users(_sandbox):
    """Skips a test that needs engineers and job owners to be different users."""
    if not _sandbox.isolated:
        pytest.skip("without root, the lab has only one user")


@pytest.fixture(scope="session")
def job_cgroups(_sandbox):
    """Skips a test that needs a job's processes to be in a cgroup that names the job."""
    if not _sandbox.cgroups:
        pytest.skip("job cgroups need root and the kernel's freezer controller")


@pytest.fixture(scope="session")
def python36():
    """The path of a Python 3.6."""
    return find_python36() or pytest.skip("no Python 3.6: install it by pyenv, or micromamba for `make test`")
