"""One run of nvidia-smi: the GPUs that it is aimed at, and what it has printed."""

import pynvml

from tests.lab.tools.command import Reply, lines

NO_DRIVER = (
    "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver. "
    "Make sure that the latest NVIDIA driver is installed and running."
)
IN_USE, NO_PERMISSION = "In use by another client", "Insufficient Permissions"
TERMINATING = "Terminating early due to previous errors."


class Exit(Exception):
    """Ends the run. What it has changed so far stays changed."""

    def __init__(self, status, *said):
        self.status, self.said = status, said


def bus_id(gpu):
    return f"0000{gpu.pci.upper()}"


def no_handle(gpu):
    return f"Unable to determine the device handle for GPU{gpu.pci.upper()}: Unknown Error"


def listed(state):
    """The slot of each index."""
    return [slot for slot, gpu in enumerate(state.gpus) if gpu.presence in ("present", "lost")]


def select(state, ids):
    """The slots that `-i` names, or without it all of them. Nothing, if one of its names is unknown."""
    if ids is None:
        return listed(state)
    slots = {}
    for index, slot in enumerate(listed(state)):
        gpu = state.gpus[slot]
        for name in (index, gpu.uuid, gpu.serial, gpu.pci, bus_id(gpu), gpu.pci[5:]):
            slots[str(name).lower()] = slot
    names = ids.lower().split(",")
    return list(dict.fromkeys(map(slots.get, names))) if set(names) <= set(slots) else []


class Session:
    def __init__(self, node, state, options, root):
        self.node, self.state, self.options, self.root = node, state, options, root
        self.model = state.model
        self.gpus = [state.gpus[slot] for slot in select(state, options.get("-i"))]
        self._said = []

    def say(self, *texts):
        self._said += texts

    def index(self, gpu):
        return listed(self.state).index(self.state.gpus.index(gpu))

    def reachable(self):
        for gpu in self.gpus:
            if gpu.presence == "lost":
                raise Exit(15, no_handle(gpu))
        return self.gpus

    def in_mig_mode(self):
        if gpus := [gpu for gpu in self.reachable() if gpu.mig_mode]:
            return gpus
        raise Exit(0 if self.state.branch >= 550 else 6, "No MIG-enabled devices found.")

    def instances(self):
        """Each GPU instance that `-gi` names, with its GPU."""
        wanted = self.options.get("-gi")
        return [
            (gpu, instance)
            for gpu in self.in_mig_mode()
            for instance in gpu.instances
            if wanted is None or str(instance.gi) in wanted.split(",")
        ]

    def perform(self, action):
        try:
            self._initialise()
            action(self)
        except Exit as end:
            return Reply(end.status, lines([*self._said, *end.said]))
        return Reply(0, lines(self._said))

    def _initialise(self):
        if not self.state.driver_loaded:
            raise Exit(9, NO_DRIVER)
        for fault in self.state.faults:
            if (fault.kind, fault.call, fault.gpu) == ("error", "nvmlInit", None):
                mismatch = fault.value == pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH
                cause = "Driver/library version mismatch" if mismatch else "Unknown Error"
                raise Exit(18 if mismatch else 255, f"Failed to initialize NVML: {cause}")
        if not self.gpus:
            raise Exit(6, "No devices were found")
