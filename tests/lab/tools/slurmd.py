"""A node's real slurmd, as one of its services."""

import signal

from tests.lab.waiting import wait_for


def _is_slurmd(process):
    return process.name() == "slurmd"


class Slurmd:
    def __init__(self, slurm, node):
        self._slurm, self._node = slurm, node
        self._daemon = slurm.slurmd[node.name]
        self._stopped = self._rebooted = False

    @property
    def pid(self):
        return next((process.pid for process in self._daemon.processes(_is_slurmd)), None)

    @property
    def failed(self):
        return not self._stopped and not self.pid

    def detect_gpus(self):
        """In place of AutoDetect=nvml: gres.conf lists what the hardware has, for slurmd's next reading."""
        self._slurm.site.write_gres(self._node.name, [device.type for device in self._node.devices()])

    def start(self):
        """The machine's uptime goes on, so after a reboot `-b` makes it report a new boot time."""
        self._slurm.disturb()
        self.detect_gpus()
        self._daemon.start(*["-b"] * self._rebooted)
        self._stopped = self._rebooted = False
        wait_for(lambda: self.pid or self._daemon.ended(), "slurmd to start", interval=0.01)

    def stop(self):
        """Jobs run on, as under its unit's KillMode=process."""
        self._slurm.disturb()
        self._stopped = True
        self._daemon.send(signal.SIGTERM, _is_slurmd)
        wait_for(lambda: not self.pid, "slurmd to end", interval=0.01)

    def power_off(self):
        self._slurm.disturb()
        self._stopped = self._rebooted = True
        self._daemon.stop()
