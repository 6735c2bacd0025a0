import pytest

from gpuctl.actions.node.privileged import sudoers

SERVICES = ("nvidia-dcgm", "dcgm-exporter", "nvidia-persistenced", "nvidia-fabricmanager", "slurmd")


@pytest.fixture
def sample_sudoers(sandbox, separate_users):
    sandbox.allow_sudo(sudoers(SERVICES))


@pytest.fixture
def node(ssh_lab, separate_users):
    return ssh_lab.nodes["gpu-a01"]


@pytest.fixture
def on_node(node, sandbox):
    """Runs a shell command on gpu-a01, by default as root, and gives its status and all its output."""

    def run(command, user=None):
        done = (user or sandbox.root).run("sh", "-c", f"exec 2>&1; {command}", host=node.name)
        return done.returncode, done.stdout

    return run
