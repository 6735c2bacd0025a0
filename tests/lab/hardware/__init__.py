"""Fake hardware: NVML, sysfs, the driver's /proc files and the kernel log of one node."""

from tests.lab.hardware.library import build_nvml
from tests.lab.hardware.node import NodeHardware

__all__ = ["NodeHardware", "build_nvml"]
