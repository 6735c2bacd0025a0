"""slurmctld, as the login node's one service. Slurm 22.05 accepts fewer GPUs only once it is restarted."""

from tests.lab.tools import systemctl
from tests.lab.tools.node import NodeTools


class ControllerService:
    """The part of `Services` that systemctl uses."""

    def __init__(self):
        self.slurm = None

    def __contains__(self, name):
        return name == "slurmctld" and self.slurm is not None

    def pid(self, name):
        found = self.slurm.controller.processes(lambda p: p.name() == name) if name in self else []
        return found[0].pid if found else None

    def state(self, name):
        return "active" if self.pid(name) else "inactive"

    def start(self, name):
        self.slurm.restore_controller()

    def stop(self, name):
        self.slurm.stop_controller()


class HeadNode:
    """What the login node has of the stand-ins."""

    power = None

    def __init__(self, folder):
        self.folder = folder
        self.services = ControllerService()
        self.tools = NodeTools(self, {"systemctl": systemctl.understand})

    def settle(self):
        pass

    def follow_hardware(self):
        pass
