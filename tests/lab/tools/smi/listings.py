"""`-L`, `--query-gpu`, and the parts of `-q` that a repair ticket needs."""

import time

from tests.lab.hardware.models import VOLTA
from tests.lab.hardware.state import mig_uuid
from tests.lab.tools.smi.instances import compute_name
from tests.lab.tools.smi.session import Exit, bus_id, listed, no_handle

# Only "None" is from a capture. The rest are the manual's names.
RECOVERY_ACTIONS = {0: "None", 1: "Reset", 2: "Reboot", 3: "Drain P2P", 4: "Drain and Reset"}
FIRST_WITH_RECOVERY_ACTION = 570
KNOWN_WHEN_LOST = ("index", "pci.bus_id")


def list_gpus(session):
    for gpu in session.gpus:
        if gpu.presence == "lost":
            session.say(no_handle(gpu))
            continue
        session.say(f"GPU {session.index(gpu)}: {gpu.name} (UUID: {gpu.uuid})")
        devices = [(each, *compute) for each in gpu.instances for compute in enumerate(each.compute)]
        for number, (instance, ci, slices) in enumerate(devices):
            uuid = mig_uuid(gpu, instance.gi, ci)
            session.say(f"  {compute_name(instance, slices):15} Device {number:2}: (UUID: {uuid})")


def _fields(session, gpu):
    """None is "not available"."""
    model = session.model
    low, high = model.power_range_w or (None, None)
    watts = {"limit": gpu.power_limit_w, "min_limit": low, "max_limit": high, "default_limit": high}
    fields = {
        "index": session.index(gpu),
        "uuid": gpu.uuid,
        "name": gpu.name,
        "serial": gpu.serial,
        "pci.bus_id": bus_id(gpu),
        "pci.device_id": f"0x{model.pci_device:04X}10DE",
        "pci.sub_device_id": "0x16C110DE",  # An H100's, whatever the model.
        "driver_version": session.state.driver,
        "persistence_mode": _enabled(gpu.persistence),
        "mig.mode.current": _enabled(gpu.mig_mode) if model.profiles else None,
        "mig.mode.pending": _enabled(gpu.mig_mode_pending) if model.profiles else None,
        **{f"power.{name}": value and f"{value:.2f} W" for name, value in watts.items()},
    }
    if session.state.branch >= FIRST_WITH_RECOVERY_ACTION:
        fields["gpu_recovery_action"] = RECOVERY_ACTIONS.get(gpu.recovery_action, "Unknown")
    return fields


def query(session):
    names, style = session.options["--query-gpu"].split(","), session.options.get("--format", "").split(",")
    if "csv" not in style:
        raise Exit(2, "\"--format=\" switch is missing. Please run 'nvidia-smi -h' for help.")
    for name in names:
        if name not in _fields(session, session.gpus[0]):
            raise Exit(2, f'Field "{name}" is not a valid field to query.', "")
    if "noheader" not in style:
        session.say(", ".join(f"{name} [W]" if name.startswith("power.") else name for name in names))
    for gpu in session.gpus:
        fields = {
            name: "[N/A]" if value is None else str(value) for name, value in _fields(session, gpu).items()
        }
        if gpu.presence == "lost":
            fields |= {name: "[GPU is lost]" for name in fields if name not in KNOWN_WHEN_LOST}
        session.say(", ".join(fields[name].removesuffix(" W" * ("nounits" in style)) for name in names))


def report(session):
    gpus = session.reachable()
    session.say("", "==============NVSMI LOG==============", "")
    _tree(session, {"Timestamp": time.ctime(), "Driver Version": session.state.driver})
    session.say("")
    _tree(session, {"Attached GPUs": len(listed(session.state))})
    for gpu in gpus:
        _tree(session, {f"GPU {bus_id(gpu)}": _sections(session, gpu)})
        session.say("")


def _sections(session, gpu):
    fields = _fields(session, gpu)
    remaps = {
        "Correctable Error": gpu.remaps_corrected,
        "Uncorrectable Error": gpu.remaps_uncorrected,
        "Pending": _yes(gpu.remap_pending),
        "Remapping Failure Occurred": _yes(gpu.remap_failed),
    }
    retired = {
        "Single Bit ECC": gpu.retired_single_bit,
        "Double Bit ECC": gpu.retired_double_bit,
        "Pending Page Blacklist": _yes(gpu.retired_pending),
    }
    volta = session.model.architecture == VOLTA
    return {
        "Product Name": gpu.name,
        "Persistence Mode": fields["persistence_mode"],
        "MIG Mode": {"Current": fields["mig.mode.current"], "Pending": fields["mig.mode.pending"]},
        "Serial Number": gpu.serial,
        "GPU UUID": gpu.uuid,
        "Minor Number": gpu.minor,
        "VBIOS Version": session.model.vbios,
        "Platform Info": {"Module Id": gpu.module_id},
        "GPU Recovery Action": fields.get("gpu_recovery_action"),
        "PCI": {"Bus Id": bus_id(gpu), "Replays Since Reset": gpu.pcie_replays},
        "ECC Errors": {
            "Volatile": {
                "DRAM Correctable": gpu.corrected_volatile,
                "DRAM Uncorrectable": gpu.uncorrected_volatile,
            },
            "Aggregate": {
                "DRAM Correctable": gpu.corrected_aggregate,
                "DRAM Uncorrectable": gpu.uncorrected_aggregate,
                "SRAM Threshold Exceeded": _yes(gpu.sram_threshold_exceeded),
            },
        },
        "Retired Pages": retired if volta else dict.fromkeys(retired),
        "Remapped Rows": None if volta or gpu.instances else remaps,
        "Temperature": {"GPU Current Temp": f"{gpu.temp_c} C"},
        "GPU Power Readings": {
            "Current Power Limit": fields["power.limit"],
            "Default Power Limit": fields["power.default_limit"],
            "Min Power Limit": fields["power.min_limit"],
            "Max Power Limit": fields["power.max_limit"],
        },
    }


def _tree(session, branches, indent=""):
    for name, value in branches.items():
        if isinstance(value, dict):
            session.say(indent + name)
            _tree(session, value, indent + "    ")
        else:
            session.say(f"{indent + name:55}: {'N/A' if value is None else value}")


def _enabled(on):
    return "Enabled" if on else "Disabled"


def _yes(so):
    return "Yes" if so else "No"
