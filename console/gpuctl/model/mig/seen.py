"""A GPU's layout as its probe sees it."""

from gpuctl.model.gpu import GpuState
from gpuctl.model.mig.layout import Instance, device_parts, with_compute


def seen_instances(gpu: GpuState) -> dict[int, Instance]:
    """By GPU instance id. The driver may keep places, and instances with no compute, from plain users."""
    found = {}
    for gi in dict.fromkeys(device.gi for device in gpu.mig):
        devices = [device for device in gpu.mig if device.gi == gi]
        if devices[0].profile[:1].isdigit():
            shares = [device_parts(device.profile)[1] for device in devices if device.ci is not None]
            found[gi] = with_compute(device_parts(devices[0].profile)[0], devices[0].start, shares)
    return found
