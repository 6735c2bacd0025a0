"""Fake hardware for tests that need no sshd or Slurm."""

from contextlib import ExitStack

import pytest

from tests.lab.hardware import NodeHardware, build_nvml


@pytest.fixture(scope="session")
def nvml_library(tmp_path_factory):
    return build_nvml(tmp_path_factory.mktemp("nvml"))


@pytest.fixture
def make_hardware(nvml_library, tmp_path):
    """`make_hardware("a100", gpus=2)` gives a NodeHardware that is closed after the test."""
    with ExitStack() as stack:

        def make(model="h100", gpus=8, name="gpu-a01", **options):
            node = NodeHardware(tmp_path / name, name, model, gpus, library=nvml_library, **options)
            return stack.enter_context(node)

        yield make
