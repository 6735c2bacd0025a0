"""What a GPU's reset and a node's reboot cure, and what they lose."""

from tests.lab.hardware.models import AMPERE, Model
from tests.lab.hardware.state import Gpu, Link, State

ACTIONS_THAT_A_RESET_MEETS = (1, 3, 4)


def reset_gpu(gpu: Gpu, model: Model) -> None:
    _lose_settings(gpu, model)
    if gpu.cured_by == "reset":
        _cure(gpu)
        if gpu.recovery_action in ACTIONS_THAT_A_RESET_MEETS:
            gpu.recovery_action = 0


def reboot(state: State) -> None:
    """Persistence mode and the fabric wait for their services."""
    state.driver_loaded, state.faults = True, []
    for gpu in state.gpus:
        _lose_settings(gpu, state.model)
        gpu.persistence = False
        if gpu.cured_by != "nothing":
            _cure(gpu)
            gpu.presence, gpu.recovery_action, gpu.field_errors = "present", 0, {}
            gpu.pcie_gen, gpu.pcie_width, gpu.fabric_state = state.model.pcie_gen, 16, 1


def _cure(gpu: Gpu) -> None:
    """A failed remap, the SRAM threshold and aggregate counts last for life."""
    gpu.remap_pending = gpu.retired_pending = False
    gpu.links = [Link() for _ in gpu.links]


def _lose_settings(gpu: Gpu, model: Model) -> None:
    gpu.instances, gpu.processes = [], []
    gpu.util_pct = gpu.mem_util_pct = gpu.mem_used_bytes = 0
    gpu.corrected_volatile = gpu.uncorrected_volatile = gpu.pcie_replays = 0
    gpu.power_limit_w = model.power_range_w[1] if model.power_range_w else None
    gpu.mig_mode = gpu.mig_mode_pending = gpu.mig_mode_pending and model.architecture == AMPERE
