"""`nvidia-smi -r`."""

from tests.lab.hardware.models import AMPERE
from tests.lab.hardware.restart import reset_gpu
from tests.lab.tools.services import FABRIC_MANAGER, PERSISTENCED
from tests.lab.tools.smi.session import IN_USE, NO_PERMISSION, Exit, bus_id, listed

REFUSED = "The following GPUs could not be reset:"
ADVICE = (
    "currently being used by one or more other processes (e.g., Fabric Manager, CUDA application, graphics "
    "application such as an X server, or a monitoring application such as another instance of nvidia-smi). "
    "Please first kill all processes using {} and all compute applications running in the system."
)


def has_clients(session, gpu):
    """Whether anything but the persistence daemon has it open."""
    holders = set(session.node.hardware.holders(gpu)) - {session.node.services.pid(PERSISTENCED)}
    return bool(holders or gpu.processes)


def reset(session):
    """All of the GPUs or none. Reports differ on whether persistence mode stops it: here it does."""
    gpus = session.reachable()
    if not session.root:  # Unconfirmed words.
        raise Exit(4, REFUSED, *(f"  GPU {bus_id(gpu)}: {NO_PERMISSION}" for gpu in gpus))
    if session.state.passthrough:
        raise Exit(3, f"Resetting GPU {bus_id(gpus[0])} is not supported.")
    if peers := _peers_left_out(session):  # The words of a refusal seen in a container.
        unlisted = (f"  Unlisted GPU {bus_id(peer)}: Not Supported" for peer in peers)
        raise Exit(3, REFUSED, *unlisted, f"Resetting GPU {bus_id(gpus[0])} is not supported.")
    if busy := [gpu for gpu in gpus if gpu.persistence or has_clients(session, gpu)]:
        count, them = ("1 device is", "this device")
        if len(busy) > 1:
            count, them = f"{len(busy)} devices are", "these devices"
        named = (f"  GPU {bus_id(gpu)}: {IN_USE}" for gpu in busy)
        raise Exit(255, REFUSED, *named, "", f"{count} {ADVICE.format(them)}")
    for gpu in gpus:
        reset_gpu(gpu, session.model)
        session.say(f"GPU {bus_id(gpu)} was successfully reset.")
    session.say("All done.")


def _peers_left_out(session):
    """Every model with NVLink has all its GPUs as peers, and from Ampere on through NVSwitch."""
    model, state = session.model, session.state
    if not model.nvlinks or model.architecture > AMPERE:
        return []
    if model.architecture == AMPERE and session.node.services.pid(FABRIC_MANAGER):
        return []
    return [state.gpus[slot] for slot in listed(state) if state.gpus[slot] not in session.gpus]
