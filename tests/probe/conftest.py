import contextlib
import subprocess

import pytest

from tests.probe.running import RunningProbe


@pytest.fixture
def start():
    """`start(hardware)` runs the probe there. Keywords in capitals change its time limits."""
    with contextlib.ExitStack() as stack:
        yield lambda hardware, **options: stack.enter_context(
            contextlib.closing(RunningProbe(hardware.env(), **options))
        )


@pytest.fixture
def node(make_hardware):
    return make_hardware("h100", gpus=4)


@pytest.fixture
def spawn():
    """`spawn(*argv, **env)` starts a process that waits on its stdin, to stand for a job."""
    with contextlib.ExitStack() as stack:

        def spawn(*argv, executable=None, **env):
            process = stack.enter_context(
                subprocess.Popen(argv or ["cat"], executable=executable, stdin=subprocess.PIPE, env=env)
            )
            stack.callback(process.kill)
            return process

        yield spawn
