"""Addresses, ports and user ids that no other lab on this machine uses."""

import socket

from tests.lab.waiting import LabError

SLOTS = 100
PORTS = 20
USERS = 10


class Slot:
    """Claimed by an abstract socket, which the kernel frees with the last process that holds it."""

    def __init__(self):
        for self.number in range(SLOTS):
            self.claim = socket.socket(socket.AF_UNIX)
            try:
                self.claim.bind(f"\0gpuctl-lab/{self.number}")
                self._check_ports()
            except OSError:
                self.claim.close()
            else:
                return
        raise LabError(f"all {SLOTS} lab slots are taken: stop another lab")

    def address(self, index):
        return f"127.77.{self.number}.{index + 1}"

    def port(self, index):
        """Below the range that the kernel hands to clients."""
        return 21000 + self.number * PORTS + index

    def uid(self, index):
        return 58000 + self.number * USERS + index

    def _check_ports(self):
        for index in range(PORTS):
            with socket.socket() as trial:
                trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                trial.bind(("127.0.0.1", self.port(index)))
