"""Persistence mode, the power limit and MIG mode."""

from tests.lab.hardware.models import AMPERE
from tests.lab.tools.smi.arguments import INVALID
from tests.lab.tools.smi.reset import has_clients
from tests.lab.tools.smi.session import IN_USE, NO_PERMISSION, TERMINATING, Exit, bus_id

SWITCH = {"0": False, "DISABLED": False, "1": True, "ENABLED": True}
CARRYING_ON = "Treating as warning and moving on."
BUSY = (
    "{} is currently being used by one or more other processes (e.g. CUDA application or a monitoring "
    "application such as another instance of nvidia-smi). Please first kill all processes using the device "
    "and retry the command or reboot the system to make MIG mode effective."
)


def _switch(value):
    if value not in SWITCH:
        raise Exit(2, INVALID)
    return SWITCH[value], "enable" if SWITCH[value] else "disable"


def set_persistence(session):
    on, verb = _switch(session.options["-pm"])
    for gpu in session.reachable():
        if not session.root:
            raise Exit(
                4, f"Unable to set persistence mode for GPU {bus_id(gpu)}: {NO_PERMISSION}", TERMINATING
            )
        if gpu.persistence == on:
            session.say(f"Persistence mode is already {verb.title()}d for GPU {bus_id(gpu)}.")
        else:
            session.say(f"{verb.title()}d persistence mode for GPU {bus_id(gpu)}.")
        gpu.persistence = on
    session.say("All done.")


def set_power_limit(session):
    try:
        watts = float(session.options["-pl"])
    except ValueError:
        raise Exit(2, INVALID) from None
    for gpu in session.reachable():
        address = bus_id(gpu)
        if not session.model.power_range_w:
            session.say(f"Changing power management limit is not supported for GPU: {address}.", CARRYING_ON)
            continue
        low, high = session.model.power_range_w
        if not low <= watts <= high:
            wrong = f"Provided power limit {watts:.2f} W is not a valid power limit"
            raise Exit(
                2,
                f"{wrong} which should be between {low:.2f} W and {high:.2f} W for GPU {address}",
                TERMINATING,
            )
        if not session.root:
            raise Exit(
                4, f"Failed to set power management limit for GPU {address}: {NO_PERMISSION}", TERMINATING
            )
        session.say(f"Power limit for GPU {address} was set to {watts:.2f} W from {gpu.power_limit_w:.2f} W.")
        gpu.power_limit_w = watts
    session.say("All done.")


def set_mig_mode(session):
    """Ampere needs a reset, and where that cannot be had the mode stays pending, with status 0.

    Unconfirmed: that a process or an instance makes a later GPU refuse, and with which status.
    """
    on, verb = _switch(session.options["-mig"])
    for gpu in session.reachable():
        address = bus_id(gpu)
        unable = f"Unable to {verb} MIG Mode for GPU {address}:"
        pending = f"Warning: MIG mode is in pending {verb} state for GPU {address}:"
        if not session.model.profiles:
            session.say(f"{unable} Not Supported", CARRYING_ON)
            continue
        if not session.root:
            raise Exit(4, f"{unable} {NO_PERMISSION}", TERMINATING)
        needs_reset = session.model.architecture == AMPERE and gpu.mig_mode != on
        if gpu.mig_mode != on and (gpu.instances or (gpu.processes and not needs_reset)):
            raise Exit(255, f"{unable} {IN_USE}", TERMINATING)
        gpu.mig_mode_pending = on
        if needs_reset and session.state.passthrough:
            advice = (
                f"Reboot the system or try nvidia-smi --gpu-reset to make MIG mode effective on GPU {address}"
            )
            session.say(f"{pending}Not Supported", advice)
        elif needs_reset and has_clients(session, gpu):
            session.say(f"{pending}{IN_USE}", BUSY.format(address))
        else:
            gpu.mig_mode = on
            session.say(f"{verb.title()}d MIG Mode for GPU {address}")
    session.say("All done.")
